#include "support/json/json_writer.h"

#include "support/units.h"

namespace weft::json_codec {

void Writer::flush() {
  sink_({buffer_.data(), buffer_.size()});
  buffer_.clear();
}

void Writer::new_line(int indent) {
  if (buffer_.size() > 64 * kKiB) flush();
  put("\n");
  for (int step = 0; step < indent; ++step) put("  ");
}

void Writer::start_item() {
  if (!std::exchange(level_.empty, false)) put(",");
  if (level_.spread) new_line(level_.indent);
}

Writer::Level Writer::open(std::string_view bracket) {
  put(bracket);
  return std::exchange(level_, {.indent = level_.indent});
}

void Writer::close(std::string_view bracket, const Level& outer) {
  if (level_.spread && !level_.empty) new_line(outer.indent);
  put(bracket);
  level_ = outer;
}

void Writer::value(const std::string& text) {
  if (text.empty()) {
    put("null");
  } else if (std::ranges::all_of(text,
                                 [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; })) {
    put("\"");
    put(text);
    put("\"");
  } else {
    put(Input(text).dump(-1, ' ', true, Input::error_handler_t::replace));
  }
}

void Writer::value(const Hex& hex) { value(hex.value != 0 ? fmt::format("{:#018x}", hex.value) : ""); }

}  // namespace weft::json_codec
