// Who and where each rank of a communicator is. It stays compressed, since a host's ranks differ in a few
// bytes, and a rank looks up only those that it talks to or has to name.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "support/codec.h"

namespace weft {

class AddressBook {
 public:
  struct Entry {
    std::string host;
    std::string address;  // on the network; empty in a job on one host
    int32_t pid = 0;

    WEFT_FIELDS(Entry, host, address, pid)
  };

  AddressBook() = default;
  explicit AddressBook(std::span<const Entry> by_rank);

  // It takes some tens of microseconds.
  Entry operator[](int rank) const;

  WEFT_FIELDS(AddressBook, pages_)

 private:
  static constexpr size_t kRanksOnAPage = 128;

  std::vector<std::string> pages_;
};

}  // namespace weft
