#pragma once

// The writing side of json_codec.h. It makes text as it goes: a large fabric would take ten times its size as
// a JSON tree.

#include <fmt/format.h>

#include <functional>
#include <string_view>

#include "support/json/json_codec.h"

namespace weft::json_codec {

// Each item of a list of structs gets a line. Bytes that are not UTF-8 become U+FFFD.
class Writer {
 public:
  using Sink = std::function<void(std::string_view)>;

  template <class T>
  static void write(const T& document, const Sink& sink) {
    Writer writer(sink);
    writer.value(document);
    writer.put("\n");
    writer.flush();
  }

  template <class T>
  void operator()(const char* key, const T& field) {
    start_item();
    put("\"");
    put(key);
    put(level_.spread ? "\": " : "\":");
    value(field);
  }
  template <class T>
  void required(const char* key, const T& field) {
    (*this)(key, field);
  }
  template <class T>
  void derived(const char* key, const T& field) {
    (*this)(key, field);
  }
  // Before a struct's first field.
  void line_per_field() {
    level_.spread = true;
    ++level_.indent;
  }

 private:
  struct Level {
    int indent = 0;
    bool spread = false;
    bool empty = true;
  };

  explicit Writer(const Sink& sink) : sink_(sink) {}

  void put(std::string_view text) { buffer_.append(text); }
  void flush();
  void new_line(int indent);
  void start_item();
  Level open(std::string_view bracket);
  void close(std::string_view bracket, const Level& outer);

  void value(const std::string& text);
  void value(const Hex& hex);

  template <class T>
  void value(const T& item) {
    if constexpr (Optional<T>) {
      item ? value(*item) : put("null");
    } else if constexpr (List<T>) {
      const Level outer = open("[");
      if constexpr (std::is_aggregate_v<typename T::value_type>) line_per_field();
      for (const auto& each : item) {
        start_item();
        value(each);
      }
      close("]", outer);
    } else if constexpr (std::is_enum_v<T>) {
      const char* name = enum_names(item)[static_cast<size_t>(item)];
      value(std::string(name != nullptr ? name : ""));
    } else if constexpr (std::is_integral_v<T> && !std::same_as<T, bool>) {
      put(fmt::format_int(item).c_str());
    } else if constexpr (std::is_arithmetic_v<T>) {
      fmt::format_to(fmt::appender(buffer_), "{}", item);
    } else {
      const Level outer = open("{");
      fields(*this, const_cast<T&>(item));  // a Writer only reads
      close("}", outer);
    }
  }

  const Sink& sink_;
  fmt::memory_buffer buffer_;
  Level level_;
};

}  // namespace weft::json_codec
