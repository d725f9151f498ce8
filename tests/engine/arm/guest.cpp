// Runs under qemu, and calls the Arm core's functions for emulated.py: guest LIBRARY SHARED_FILE
//
// It first prints where it has mapped the shared file. Then each line of input is a function's name and five integers,
// and each line of output is what the function returned.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

int main(int, char** arguments) {
  void* library = dlopen(arguments[1], RTLD_NOW);
  const int file = open(arguments[2], O_RDWR);
  void* shared = mmap(nullptr, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (!library || shared == MAP_FAILED) {
    std::fprintf(stderr, "%s\n", library ? "cannot map the shared file" : dlerror());
    return 1;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::printf("%ld\n", reinterpret_cast<long>(shared));

  char name[64];
  long a, b, c, d, e;
  while (std::scanf("%63s %ld %ld %ld %ld %ld", name, &a, &b, &c, &d, &e) == 6) {
    // On Arm these travel in registers, so a function that takes fewer ignores the rest.
    const long result = reinterpret_cast<long (*)(long, long, long, long, long)>(dlsym(library, name))(a, b, c, d, e);
    if (std::strcmp(name, "aan_describe") == 0) std::puts(reinterpret_cast<const char*>(result));
    else std::printf("%ld\n", result);
  }
}
