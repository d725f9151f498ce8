// A thread pool for loops that last microseconds.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace aan {

using i64 = std::int64_t;

// Each thread owns a run of tasks and takes them from the front, so it can prefetch its next one. When it has none left
// it steals from the back of the others'. A loop never waits for a thread that has taken nothing, so a descheduled
// worker costs only its share.
class Pool {
 public:
  // `pause` is what a thread does between two looks at a value that it waits for.
  Pool(int threads, void (*pause)()) : pause_(pause), runs_(threads) {
    try {
      for (int i = 1; i < threads; ++i) workers_.emplace_back([this, i] { serve(i); });
    } catch (const std::system_error&) {
      // The system has no more threads to give. Those that started will steal the rest.
    }
  }

  ~Pool() {
    stopping_ = true;
    announce();
    for (auto& worker : workers_) worker.join();
  }

  int threads() const { return static_cast<int>(runs_.size()); }

  // Calls body(task, thread) for every task in [0, tasks).
  template <class Body>
  void run(i64 tasks, const Body& body) {
    if (tasks <= 1 || workers_.empty()) {
      for (i64 task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    body_ = &body;
    call_ = [](const void* erased, i64 task, int thread) { (*static_cast<const Body*>(erased))(task, thread); };
    unfinished_.store(tasks, std::memory_order_relaxed);
    const i64 n = threads();
    for (i64 i = 0; i < n; ++i) {
      const std::uint64_t front = (tasks * i + n - 1) / n, back = (tasks * (i + 1) + n - 1) / n;
      runs_[i].span.store(front | back << 32, std::memory_order_release);
    }
    announce();
    drain(0);
    for (int spins = 0; unfinished_.load(std::memory_order_acquire); ++spins) relax(spins);
  }

 private:
  struct alignas(128) Run {
    std::atomic<std::uint64_t> span{0};  // the front in the low half, the back in the high
  };
  static constexpr int kSpins = 2000;
  static constexpr std::chrono::milliseconds kStayAwake{1};

  void relax(int spins) const { spins < kSpins ? pause_() : std::this_thread::yield(); }

  void announce() {
    ++generation_;
    if (sleepers_) {
      std::lock_guard<std::mutex> lock(mutex_);
      wake_.notify_all();
    }
  }

  // The loop cannot end while this thread holds tasks that it has not counted, so body_ is valid after any claim.
  void drain(int thread) {
    i64 done = 0;
    for (int i = 0; i < threads(); ++i) {
      auto& span = runs_[(thread + i) % threads()].span;
      std::uint64_t seen = span.load(std::memory_order_relaxed);
      while (static_cast<std::uint32_t>(seen) < seen >> 32) {
        const std::uint64_t rest = i == 0 ? seen + 1 : seen - (std::uint64_t{1} << 32);
        if (!span.compare_exchange_weak(seen, rest, std::memory_order_acquire)) continue;
        call_(body_, i == 0 ? static_cast<std::uint32_t>(seen) : rest >> 32, thread);
        ++done;
        seen = rest;
      }
    }
    if (done) unfinished_.fetch_sub(done, std::memory_order_release);
  }

  void serve(int thread) {
    for (std::uint64_t seen = 0; !stopping_;) {
      const auto since = std::chrono::steady_clock::now();
      for (int spins = 0; generation_ == seen; ++spins) {
        relax(spins);
        if (spins < kSpins || std::chrono::steady_clock::now() - since < kStayAwake) continue;
        std::unique_lock<std::mutex> lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, [&] { return generation_ != seen; });
        --sleepers_;
      }
      seen = generation_;
      drain(thread);
    }
  }

  void (*const pause_)();
  std::vector<Run> runs_;
  std::vector<std::thread> workers_;
  const void* body_ = nullptr;
  void (*call_)(const void*, i64, int) = nullptr;
  alignas(128) std::atomic<i64> unfinished_{0};
  alignas(128) std::atomic<std::uint64_t> generation_{0};
  std::atomic<int> sleepers_{0};
  std::atomic<bool> stopping_{false};
  std::mutex mutex_;
  std::condition_variable wake_;
};

}  // namespace aan
