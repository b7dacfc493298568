#include "support/json/json_codec.h"

#include <charconv>

namespace weft::json_codec {
namespace {

void refuse_deep_nesting(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    depth += static_cast<int>(c == '[' || c == '{') - static_cast<int>(c == ']' || c == '}');
    if (depth > kMaxDepth) {
      fail(ErrorCode::invalid_argument, "line {}: nested more than {} deep",
           std::ranges::count(text.substr(0, at), '\n') + 1, kMaxDepth);
    }
  }
}

std::string describe(const Path& path) {
  if (path.parent == nullptr) return "";
  return describe(*path.parent) +
         (path.key.empty() ? fmt::format("[{}]", path.index) : fmt::format(".{}", path.key));
}

class Builder final : public nlohmann::json_sax<Input> {
 public:
  Builder(Input& root, const ItemTaker& take) : root_(root), take_(take) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(Input::value_t::object); }
  bool start_array(size_t /*size*/) override { return open(Input::value_t::array); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    keys_.resize(open_.back().keys_length);
    keys_.append(".").append(name);
    const auto [entry, is_new] = open_.back().value->emplace(std::move(name), nullptr);
    if (!is_new) fail(ErrorCode::invalid_argument, "{:.200} is given twice", keys_);
    slot_ = &*entry;
    return true;
  }

  bool end_object() override {
    close();
    Input* parent = open_.empty() ? nullptr : open_.back().value;
    if (take_ && parent != nullptr && parent->is_array() && take_(keys_, parent->back()))
      parent->erase(parent->size() - 1);
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Input::exception& error) override {
    // "[json.exception.parse_error.101] parse error at line 3, column 1: ..."
    const std::string_view message = error.what();
    const size_t line = message.find("line ");
    fail(ErrorCode::invalid_argument, "{:.300}",
         message.substr(line != std::string_view::npos ? line : message.find(' ') + 1));
  }

 private:
  struct Container {
    Input* value;
    size_t keys_length;
  };

  Input& next() {
    if (open_.empty()) return root_;
    return open_.back().value->is_array() ? open_.back().value->emplace_back() : *slot_;
  }

  bool add(Input value) {
    next() = std::move(value);
    return true;
  }

  bool open(Input::value_t type) {
    open_.push_back({&(next() = Input(type)), keys_.size()});
    return true;
  }

  bool close() {
    keys_.resize(open_.back().keys_length);
    open_.pop_back();
    return true;
  }

  Input& root_;
  const ItemTaker& take_;
  std::vector<Container> open_;
  std::string keys_;
  Input* slot_ = nullptr;  // the value of the last key
};

}  // namespace

Input parse(std::string_view text, const ItemTaker& take) {
  refuse_deep_nesting(text);
  Input document;
  Builder builder(document, take);
  Input::sax_parse(text, &builder);
  return document;
}

void Path::refuse(std::string_view problem) const {
  fail(ErrorCode::invalid_argument, "{} {}", parent != nullptr ? describe(*this) : "the document", problem);
}

void require_version(const Input& document, int version) {
  const auto found = document.find("version");
  if (found == document.end() || *found != version) {
    fail(ErrorCode::invalid_argument, ".version is {:.40}, but this Weft reads version {}",
         found == document.end() ? "missing" : found->dump(), version);
  }
}

void decode(const Input& json, const Hex& hex, const Path& path) {
  if (json.is_null()) return;
  const std::string text = json.is_string() ? json.get<std::string>() : "";
  const char* const end = text.data() + text.size();
  if (text.size() != 18 || !text.starts_with("0x") ||
      std::from_chars(text.data() + 2, end, hex.value, 16).ptr != end) {
    path.refuse("must be \"0x\" and 16 hexadecimal digits");
  }
}

Reader::Reader(const Input& object, const Path& path) : object_(object), path_(path) {
  if (!object.is_object()) path.refuse("must be an object");
}

const Input* Reader::find(const char* key) {
  known_.emplace_back(key);
  const auto found = object_.find(key);
  return found != object_.end() ? &*found : nullptr;
}

void Reader::refuse_other_keys() const {
  for (auto item = object_.begin(); item != object_.end(); ++item) {
    if (std::ranges::find(known_, item.key()) == known_.end()) {
      path_.refuse(fmt::format("has an unknown key \"{:.60}\"", item.key()));
    }
  }
}

}  // namespace weft::json_codec
