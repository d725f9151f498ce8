#include "layout.h"

#include <cstring>

namespace aan {

void Json::add_key(const std::string& key) {
  if (text_.back() != '{') text_ += ',';
  text_ += '"' + key + "\":";
}

void Json::add(const char* key, i64 number) {
  add_key(key);
  text_ += std::to_string(number);
}

void Json::add(const char* key, const char* word) {
  add_key(key);
  text_ += '"' + std::string(word) + '"';
}

void Json::open(const char* key) {
  add_key(key);
  text_ += '{';
}

void Json::open_next(const char*& keys) {
  const std::string key(keys, std::strcspn(keys, ", "));
  keys += key.size();
  keys += std::strspn(keys, ", ");
  open(key.c_str());
}

void Json::close() { text_ += '}'; }

}  // namespace aan
