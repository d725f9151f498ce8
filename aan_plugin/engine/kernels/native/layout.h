// How a structure of arguments tells Python its fields' names, types and offsets. layout.py reads the answer.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>

// Lists a structure's fields. One that is left out stops the build.
#define AAN_FIELDS(...) \
  void describe(Json& json) const { describe_fields(json, *this, #__VA_ARGS__, __VA_ARGS__); }

namespace aan {

using i8 = std::int8_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

// Rows that lie `stride` elements apart.
template <class T>
struct Strided {
  T* data;
  i64 stride;
  T* operator[](i64 row) const { return data + row * stride; }
};

// Writes one JSON object, whose members are numbers, plain words and further objects.
class Json {
 public:
  void add(const char* key, i64 number);
  void add(const char* key, const char* word);
  void open(const char* key);
  void open_next(const char*& keys);  // takes the first of "a, b, c"
  void close();
  std::string finish() const { return text_ + '}'; }

 private:
  void add_key(const std::string& key);
  std::string text_ = "{";
};

// numpy's name for what an array holds. A record, which is one row of a table, names its own `Element`.
constexpr const char* element_name(const char*) { return "any"; }
constexpr const char* element_name(const i8*) { return "int8"; }
constexpr const char* element_name(const u16*) { return "uint16"; }
constexpr const char* element_name(const i32*) { return "int32"; }
constexpr const char* element_name(const float*) { return "float32"; }
constexpr const char* element_name(const double*) { return "float64"; }

template <class Record>
constexpr const char* element_name(const Record*) {
  return element_name(static_cast<const typename Record::Element*>(nullptr));
}

template <class T>
void describe_type(Json& json, const Strided<T>& rows) {
  json.add("kind", "rows");
  json.add("element", element_name(rows.data));
}

template <class T>
void describe_type(Json& json, const T& field) {
  static_assert(sizeof(T) % 8 == 0, "a field is a pointer, an i64, a double, or a structure of those");
  if constexpr (std::is_pointer_v<T>) {
    json.add("kind", "array");
    json.add("element", element_name(field));
  } else if constexpr (std::is_class_v<T>) {
    json.add("kind", "structure");
    field.describe(json);
  } else {
    json.add("kind", std::is_floating_point_v<T> ? "real" : "integer");
  }
}

template <class T>
void describe_field(Json& json, const void* owner, const char*& names, const T& field) {
  json.open_next(names);
  json.add("offset", reinterpret_cast<const char*>(&field) - static_cast<const char*>(owner));
  describe_type(json, field);
  json.close();
}

template <class Owner, class... Fields>
void describe_fields(Json& json, const Owner& owner, const char* names, const Fields&... fields) {
  static_assert((sizeof(Fields) + ...) == sizeof(Owner), "AAN_FIELDS must list every field");
  json.open("fields");
  (describe_field(json, &owner, names, fields), ...);
  json.close();
}

}  // namespace aan
