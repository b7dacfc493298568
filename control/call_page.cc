#include "control/call_page.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "support/error.h"

namespace weft::control {

std::string describe_elements(const Collective& transfer) {
  return fmt::format("{} {}", transfer.count, name_of(transfer.type));
}

std::string describe_call(const Collective& call) {
  if (static_cast<int>(call.type) >= kDataTypeCount || static_cast<int>(call.op) >= kReduceOpCount)
    return "an unknown call";
  const bool is_transfer = call.kind == CollectiveKind::send || call.kind == CollectiveKind::receive;
  return is_transfer ? describe_elements(call) : describe(call);
}

void ShownCalls::set_label(uint64_t number, std::string_view text) {
  Words words{};
  const size_t length = text.copy(reinterpret_cast<char*>(words.data()), kLongestLabel);
  Label& label = labels_[number % kCallsShown];
  label.number.store(0, std::memory_order_relaxed);
  for (size_t word = 0; word <= length / 8; ++word)
    label.words[word].store(words[word], std::memory_order_release);
  label.number.store(number, std::memory_order_release);
}

std::string ShownCalls::label_of(uint64_t number) const {
  const Label& label = labels_[number % kCallsShown];
  if (label.number != number) return "";
  Words words{};
  std::ranges::copy(label.words, words.begin());
  return label.number == number ? std::bit_cast<FixedText<sizeof words>>(words).str() : "";
}

void CallPage::set_gpu(std::string_view bus_id) { gpu_length_ = bus_id.copy(gpu_.data(), gpu_.size()); }

std::string CallPage::gpu() const { return {gpu_.data(), std::min(gpu_length_.load(), gpu_.size())}; }

void UnmapCallPage::operator()(CallPage* page) const { ::munmap(page, sizeof *page); }

FileDescriptor create_call_page() {
  FileDescriptor file = create_memory_file("weft-calls");
  resize_memory_file(file.get(), sizeof(CallPage));
  return file;
}

MappedCallPage map_call_page(const FileDescriptor& file) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0 || status.st_size != sizeof(CallPage)) {
    fail(ErrorCode::internal, "that is not a page of call records");
  }
  void* memory = ::mmap(nullptr, sizeof(CallPage), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) fail_errno("map the page of call records");
  return MappedCallPage(static_cast<CallPage*>(memory));
}

}  // namespace weft::control
