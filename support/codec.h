// Values as bytes, between processes of one version of Weft. Nothing that is stored uses it.
#pragma once

#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "support/error.h"

// Lists a message's members once, with their names. A struct without pointers needs no list.
#define WEFT_FIELDS(Type, ...)                                                   \
  [[maybe_unused]] static constexpr std::string_view kName = #Type;              \
  [[maybe_unused]] static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  auto tied() { return std::tie(__VA_ARGS__); }                                  \
  auto tied() const { return std::tie(__VA_ARGS__); }

namespace weft {

template <class T>
concept HasFields = requires(T& message) { message.tied(); };

template <class T, template <class...> class Template>
inline constexpr bool kIs = false;
template <template <class...> class Template, class... Ts>
inline constexpr bool kIs<Template<Ts...>, Template> = true;

// For std::visit.
template <class... Cases>
struct Match : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Match(Cases...) -> Match<Cases...>;

template <class... Ts>
void select_alternative(std::variant<Ts...>& variant, size_t index) {
  if (index >= sizeof...(Ts)) fail(ErrorCode::internal, "a message is of an unknown kind");
  size_t at = 0;
  ((at++ == index ? void(variant.template emplace<Ts>()) : void()), ...);
}

// Lets the `fields` function of a struct that is also stored as JSON serve as its list.
template <class Each>
struct FieldVisitor {
  void operator()(const char* /*name*/, auto& field) const { each(field); }
  void required(const char* /*name*/, auto& field) const { each(field); }
  void line_per_field() const {}
  Each each;
};
template <class T>
concept HasJsonFields = requires(FieldVisitor<void (*)(int)>& visit, T& value) { fields(visit, value); };

template <class T>
void encode(const T& value, std::string& out) {
  const auto each = [&](const auto& part) { encode(part, out); };
  if constexpr (HasFields<T>) {
    std::apply([&](const auto&... field) { (each(field), ...); }, value.tied());
  } else if constexpr (HasJsonFields<T>) {
    FieldVisitor<decltype(each)> visit{each};
    fields(visit, const_cast<T&>(value));
  } else if constexpr (kIs<T, std::variant>) {
    each(value.index());
    std::visit(each, value);
  } else if constexpr (kIs<T, std::optional>) {
    each(value.has_value());
    if (value) each(*value);
  } else if constexpr (kIs<T, std::pair>) {
    each(value.first);
    each(value.second);
  } else if constexpr (std::is_same_v<T, std::string>) {
    each(value.size());
    out += value;
  } else if constexpr (kIs<T, std::vector> || kIs<T, std::map>) {
    each(value.size());
    for (const auto& element : value) each(element);
  } else {
    static_assert(std::is_trivially_copyable_v<T>, "this type needs WEFT_FIELDS");
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
}

template <class T>
std::string encoded(const T& value) {
  std::string bytes;
  encode(value, bytes);
  return bytes;
}

// Consumes the start of `in`. Throws if that is too short for a T.
template <class T>
void decode(std::string_view& in, T& value) {
  const auto each = [&](auto& part) { decode(in, part); };
  const auto within_rest = [&](size_t count) {
    if (count > in.size()) fail(ErrorCode::internal, "a message from a peer is cut short");
    return count;
  };
  const auto next = [&]<class Part>(Part part) { return decode(in, part), part; };
  if constexpr (HasFields<T>) {
    std::apply([&](auto&... field) { (each(field), ...); }, value.tied());
  } else if constexpr (HasJsonFields<T>) {
    FieldVisitor<decltype(each)> visit{each};
    fields(visit, value);
  } else if constexpr (kIs<T, std::variant>) {
    select_alternative(value, next(size_t{}));
    std::visit(each, value);
  } else if constexpr (kIs<T, std::optional>) {
    next(false) ? each(value.emplace()) : value.reset();
  } else if constexpr (std::is_same_v<T, std::string>) {
    const size_t bytes = within_rest(next(size_t{}));
    value = in.substr(0, bytes);
    in.remove_prefix(bytes);
  } else if constexpr (kIs<T, std::vector>) {
    value.resize(within_rest(next(size_t{})));
    for (auto& element : value) each(element);
  } else if constexpr (kIs<T, std::map>) {
    for (size_t left = within_rest(next(size_t{})); left > 0; --left)
      each(value[next(typename T::key_type{})]);
  } else if constexpr (std::is_same_v<T, bool>) {
    value = next(char{}) != 0;
  } else {
    static_assert(std::is_trivially_copyable_v<T>, "this type needs WEFT_FIELDS");
    std::memcpy(static_cast<void*>(&value), in.data(), within_rest(sizeof value));
    in.remove_prefix(sizeof value);
  }
}

template <class T>
T decoded(std::string_view bytes) {
  T value;
  decode(bytes, value);
  return value;
}

}  // namespace weft
