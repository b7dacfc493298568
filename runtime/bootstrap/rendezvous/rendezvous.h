// Start-up through a store or a foreign launcher, which passes on a single record: rank 0's addresses and a
// key. The ranks then connect to rank 0 themselves.
#pragma once

#include "runtime/bootstrap/bootstrap.h"
#include "support/fixed_text.h"
#include "transport/network/routes/ip_address.h"

namespace weft {

class Noticeboard {
 public:
  struct Record {
    // As many as fit: 67 of IPv4, or 19 of IPv6.
    void add(const network::IpAddress& address);
    // With commas between them.
    std::string addresses() const;

    FixedText<32> secret;
    uint16_t port = 0;
    uint16_t used = 0;
    std::array<uint8_t, 336> packed{};  // each address behind its length
  };

  // From a rank that cannot so much as open a socket to rank 0.
  struct Excuse {
    FixedText<32> secret;  // of the start that it is about
    int rank = 0;
    ErrorCode code = ErrorCode::system;
    FixedText<320> text;
  };

  Noticeboard() = default;
  Noticeboard(const Noticeboard&) = delete;
  Noticeboard& operator=(const Noticeboard&) = delete;
  virtual ~Noticeboard() = default;

  // By rank 0. The record is a Record's bytes.
  virtual void post(const std::string& record, Seconds timeout) = 0;
  // By the others, until they have reached rank 0. Empty if nothing is there yet. It may be the record of an
  // earlier start, whose rank 0 no longer answers.
  virtual std::string read(Seconds timeout) = 0;
  virtual bool may_be_stale() const { return true; }

  // A board that cannot pass these on leaves rank 0 to name that rank at its deadline.
  virtual void post_excuse(const Excuse& /*excuse*/) {}
  virtual std::optional<Excuse> read_excuse() { return std::nullopt; }
};

// For a launcher that has a collective in place of a store.
class BroadcastBoard final : public Noticeboard {
 public:
  // It returns rank 0's record. The other ranks give it an empty one.
  using Broadcast = std::function<std::string(const std::string& record, Seconds timeout)>;
  explicit BroadcastBoard(Broadcast broadcast) : broadcast_(std::move(broadcast)) {}

  void post(const std::string& record, Seconds timeout) override { broadcast_(record, timeout); }
  std::string read(Seconds timeout) override {
    return record_.empty() ? record_ = broadcast_({}, timeout) : record_;
  }
  bool may_be_stale() const override { return false; }

 private:
  Broadcast broadcast_;
  std::string record_;
};

std::unique_ptr<Bootstrap> rendezvous(std::unique_ptr<Noticeboard> board, int rank, int size);

}  // namespace weft
