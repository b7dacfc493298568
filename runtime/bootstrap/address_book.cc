#include "runtime/bootstrap/address_book.h"

#include <algorithm>

#include "support/compression.h"

namespace weft {

AddressBook::AddressBook(std::span<const Entry> by_rank) {
  for (size_t first = 0; first < by_rank.size(); first += kRanksOnAPage) {
    std::string page;
    for (const Entry& entry : by_rank.subspan(first, std::min(kRanksOnAPage, by_rank.size() - first)))
      encode(entry, page);
    pages_.push_back(compress(page));
  }
}

AddressBook::Entry AddressBook::operator[](int rank) const {
  const std::string page = expand(pages_.at(rank / kRanksOnAPage));
  std::string_view rest = page;
  Entry entry;
  for (size_t index = 0; index <= rank % kRanksOnAPage; ++index) decode(rest, entry);
  return entry;
}

}  // namespace weft
