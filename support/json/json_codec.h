#pragma once

// JSON for plain structs. A struct's one `fields` function, found by argument-dependent lookup, serves both
// ways:
//
//   template <class Visit> void fields(Visit& visit, Cache& cache) { visit("level", cache.level); ... }
//
// An enum has `enum_names(E)` instead. Reading is strict, and an error gives the path to the value.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/error.h"

namespace weft::json_codec {

using Input = nlohmann::json;

inline constexpr int kMaxDepth = 32;

// Sees each object that is an item of a list, with the keys that lead to the list, as in ".fabric.cables". An
// item that it takes is left out of the document, so that a long list is never held as JSON.
using ItemTaker = std::function<bool(std::string_view list, const Input& item)>;

// Throws ErrorCode::invalid_argument with the line.
Input parse(std::string_view text, const ItemTaker& take = {});

struct Path {
  const Path* parent = nullptr;
  std::string_view key;
  size_t index = 0;  // where the key is empty
  [[noreturn]] void refuse(std::string_view problem) const;
};

// Fails unless the document's "version" is the given one.
void require_version(const Input& document, int version);

// A 64-bit identifier, written as hexadecimal text because JSON's readers round large numbers. 0 is null.
struct Hex {
  uint64_t& value;
};
void decode(const Input& json, const Hex& hex, const Path& path);

template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <class T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;

template <class T>
void decode(const Input& json, T& value, const Path& path);

class Reader {
 public:
  Reader(const Input& object, const Path& path);

  template <class T>
  void operator()(const char* key, T& value) {
    if (const Input* json = find(key)) decode(*json, value, {&path_, key});
  }
  void operator()(const char* key, const Hex& hex) {
    if (const Input* json = find(key)) decode(*json, hex, {&path_, key});
  }
  template <class T>
  void required(const char* key, T& value) {
    const Input* json = find(key);
    if (json == nullptr) Path{&path_, key}.refuse("is missing");
    decode(*json, value, {&path_, key});
  }
  // Written for other programs, and not read.
  template <class T>
  void derived(const char* key, const T& /*value*/) {
    find(key);
  }
  void line_per_field() {}
  void refuse_other_keys() const;

 private:
  const Input* find(const char* key);

  const Input& object_;
  const Path& path_;
  std::vector<std::string_view> known_;
};

template <class T>
void decode(const Input& json, T& value, const Path& path) {
  if constexpr (Optional<T>) {
    if (!json.is_null()) decode(json, value.emplace(), path);
  } else if constexpr (List<T>) {
    if (!json.is_array()) path.refuse("must be a list");
    value.resize(json.size());
    for (size_t index = 0; index < value.size(); ++index)
      decode(json[index], value[index], {&path, {}, index});
  } else if constexpr (std::is_enum_v<T>) {
    const auto names = enum_names(value);
    const auto found = std::ranges::find_if(names, [&](const char* name) {
      return name != nullptr ? json.is_string() && json.get_ref<const std::string&>() == name
                             : json.is_null();
    });
    if (found == names.end()) path.refuse("is not one of the names that it can have");
    value = static_cast<T>(found - names.begin());
  } else if constexpr (std::same_as<T, std::string>) {
    if (!json.is_string() && !json.is_null()) path.refuse("must be text");
    if (json.is_string()) value = json.get<std::string>();
  } else if constexpr (std::same_as<T, bool>) {
    if (!json.is_boolean()) path.refuse("must be true or false");
    value = json.get<bool>();
  } else if constexpr (std::is_integral_v<T>) {
    if (!json.is_number_unsigned() || !std::in_range<T>(json.get<uint64_t>()))
      path.refuse("must be a whole number from 0 up");
    value = json.get<T>();
  } else if constexpr (std::is_floating_point_v<T>) {
    if (!json.is_number()) path.refuse("must be a number");
    value = json.get<T>();
  } else {
    Reader reader(json, path);
    fields(reader, value);
    reader.refuse_other_keys();
  }
}

}  // namespace weft::json_codec
