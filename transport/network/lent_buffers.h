// A call's UserBuffers, on an endpoint.
#pragma once

#include "transport/network/messages/message.h"

namespace weft::network {

struct LocalEndpoint;

class LentBuffers final : public UserBuffers {
 public:
  LentBuffers(std::shared_ptr<LocalEndpoint> local, std::span<const std::byte> in, std::span<std::byte> out);
  ~LentBuffers() override;

  std::optional<int> reclaim(std::span<const std::byte> range) override { return reclaim_sent(&range); }
  std::optional<int> reclaim_all() override { return reclaim_sent(nullptr); }

  const std::shared_ptr<Loan> loan = std::make_shared<Loan>();

 private:
  void await_withdrawal(const std::vector<MessageRef>& offered) const noexcept;
  std::optional<int> reclaim_sent(const std::span<const std::byte>* range);

  std::shared_ptr<LocalEndpoint> local_;
};

}  // namespace weft::network
