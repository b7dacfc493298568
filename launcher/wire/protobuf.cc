#include "launcher/wire/protobuf.h"

#include <google/protobuf/util/json_util.h>

#include "proto/control.pb.h"
#include "support/codec.h"
#include "support/text.h"

namespace weft::launcher {
namespace {

using Field = google::protobuf::FieldDescriptor;
using Proto = google::protobuf::Message;

template <class T>
constexpr bool kIsMessage = HasFields<T> || kIs<T, std::variant>;

// Calls `visit(field, member)` for each pair. Their names must be equal, and reflection itself refuses a pair
// whose types differ.
template <class T, class Visit>
void for_each_field(const Proto& message, T& value, const Visit& visit) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  static const bool is_namesake = [&] {
    std::vector<std::string> names(type.field_count());
    for (int index = 0; index < type.field_count(); ++index) names[index] = type.field(index)->name();
    return join(names, ", ") == T::kFieldNames;
  }();
  if (!is_namesake || type.name() != T::kName)
    fail(ErrorCode::internal, "{} differs from {} in control.proto", T::kName, std::string(type.name()));
  [[maybe_unused]] int index = 0;
  std::apply([&](auto&... member) { (visit(type.field(index++), member), ...); }, value.tied());
}

template <class T>
void write(const T& value, Proto& message);

template <class T>
void write_field(Proto& message, const Field* field, const T& value) {
  const google::protobuf::Reflection& access = *message.GetReflection();
  const bool append = field->is_repeated();
  if constexpr (kIs<T, std::vector>) {
    for (const auto& element : value) write_field(message, field, element);
  } else if constexpr (kIsMessage<T>) {
    write(value, *(append ? access.AddMessage(&message, field) : access.MutableMessage(&message, field)));
  } else if constexpr (std::is_same_v<T, std::string>) {
    // Protobuf refuses text that is not UTF-8, and a name must not drive the terminal that shows it.
    std::string text = field->type() == Field::TYPE_STRING ? printable(value) : value;
    append ? access.AddString(&message, field, std::move(text))
           : access.SetString(&message, field, std::move(text));
  } else if constexpr (std::is_enum_v<T>) {
    field->enum_type() ? access.SetEnumValue(&message, field, static_cast<int>(value))
                       : access.SetInt32(&message, field, static_cast<int>(value));
  } else if constexpr (std::is_same_v<T, int>) {
    append ? access.AddInt32(&message, field, value) : access.SetInt32(&message, field, value);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    access.SetInt64(&message, field, value);
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    access.SetUInt64(&message, field, value);
  } else if constexpr (std::is_same_v<T, bool>) {
    access.SetBool(&message, field, value);
  } else {
    access.SetDouble(&message, field, value);
  }
}

template <class T>
void write(const T& value, Proto& message) {
  if constexpr (kIs<T, std::variant>) {
    const Field* field = message.GetDescriptor()->field(static_cast<int>(value.index()));
    std::visit([&](const auto& chosen) { write_field(message, field, chosen); }, value);
  } else {
    for_each_field(message, value,
                   [&](const Field* field, const auto& member) { write_field(message, field, member); });
  }
}

template <class T>
void read(const Proto& message, T& value);

// `index` is for an element of a repeated field.
template <class T>
void read_field(const Proto& message, const Field* field, T& value, int index = -1) {
  const google::protobuf::Reflection& access = *message.GetReflection();
  if constexpr (kIs<T, std::vector>) {
    value.resize(access.FieldSize(message, field));
    for (int at = 0; at < std::ssize(value); ++at) read_field(message, field, value[at], at);
  } else if constexpr (kIsMessage<T>) {
    read(index < 0 ? access.GetMessage(message, field) : access.GetRepeatedMessage(message, field, index),
         value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = index < 0 ? access.GetString(message, field) : access.GetRepeatedString(message, field, index);
    if (field->type() == Field::TYPE_STRING) value = printable(value);
  } else if constexpr (std::is_enum_v<T>) {
    const int number =
        field->enum_type() ? access.GetEnumValue(message, field) : access.GetInt32(message, field);
    if (field->enum_type() && !field->enum_type()->FindValueByNumber(number)) {
      fail(ErrorCode::invalid_argument, "{} is not a {}", number, std::string(field->name()));
    }
    value = static_cast<T>(number);
  } else if constexpr (std::is_same_v<T, int>) {
    value = index < 0 ? access.GetInt32(message, field) : access.GetRepeatedInt32(message, field, index);
  } else if constexpr (std::is_same_v<T, int64_t>) {
    value = access.GetInt64(message, field);
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    value = access.GetUInt64(message, field);
  } else if constexpr (std::is_same_v<T, bool>) {
    value = access.GetBool(message, field);
  } else {
    value = access.GetDouble(message, field);
  }
}

template <class T>
void read(const Proto& message, T& value) {
  if constexpr (kIs<T, std::variant>) {
    const Field* field =
        message.GetReflection()->GetOneofFieldDescriptor(message, message.GetDescriptor()->oneof_decl(0));
    select_alternative(value, field ? field->index() : std::variant_npos);
    std::visit([&](auto& chosen) { read_field(message, field, chosen); }, value);
  } else {
    for_each_field(message, value,
                   [&](const Field* field, auto& member) { read_field(message, field, member); });
  }
}

template <class T>
using Stored = std::conditional_t<std::is_same_v<T, Contact>, v1::Contact, v1::JobRecord>;

}  // namespace

template <class T>
void to_proto(const T& value, Proto& message) {
  write(value, message);
}

template <class T>
T from_proto(const Proto& message) {
  T value;
  read(message, value);
  return value;
}

template <class T>
std::string to_stored(const T& value) {
  Stored<T> message;
  write(value, message);
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string json;
  if (!google::protobuf::util::MessageToJsonString(message, &json, options).ok()) {
    fail(ErrorCode::internal, "cannot write a job's record as JSON");
  }
  return json + "\n";
}

template <class T>
T from_stored(const std::string& json) {
  Stored<T> message;
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  if (!google::protobuf::util::JsonStringToMessage(json, &message, options).ok() ||
      message.format() != T().format) {
    fail(ErrorCode::invalid_argument, "is damaged, or is not a job's record");
  }
  if (message.version() != JobRecord::kVersion) {
    fail(ErrorCode::invalid_argument, "has version {}, and this Weft reads version {}", message.version(),
         JobRecord::kVersion);
  }
  return from_proto<T>(message);
}

template void to_proto(const Upward&, Proto&);
template void to_proto(const Downward&, Proto&);
template Upward from_proto(const Proto&);
template Downward from_proto(const Proto&);
template std::string to_stored(const JobRecord&);
template std::string to_stored(const Contact&);
template JobRecord from_stored(const std::string&);
template Contact from_stored(const std::string&);

}  // namespace weft::launcher
