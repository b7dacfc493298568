#include <algorithm>

#include "runtime/bootstrap/agent_link.h"
#include "runtime/bootstrap/bootstrap.h"
#include "support/codec.h"
#include "support/compression.h"

namespace weft {
namespace {

constexpr Seconds kAnswerLimit{2};

class AgentBootstrap final : public Bootstrap {
 public:
  AgentBootstrap(AgentLink& link, uint64_t scope, int rank, int size)
      : Bootstrap(rank, size), link_(link), scope_(scope) {}

  AgentLink* agent() const override { return &link_; }

 private:
  std::string carry(const std::string& entry, Seconds timeout, const Answerer& answer) override {
    const auto is_wanted = [this](const control::News& any) { return is_mine(any); };
    // What is there already answers an earlier exchange, which this rank gave up.
    const auto is_stale = [&](const control::News& any) {
      return is_mine(any) && !std::holds_alternative<control::Missing>(any);
    };
    while (link_.await(is_stale, Seconds(0), {})) {
    }
    link_.request(control::Entry{scope_, rank(), size(), entry});
    Deadline deadline(timeout);
    bool asked = false;
    for (Seconds wait = std::min(timeout, Deadline::kWarningAfter);;) {
      std::optional<control::News> news = link_.await(is_wanted, wait, [this] { throw_if_aborted(); });
      if (auto* const mine = news ? std::get_if<control::Answer>(&*news) : nullptr)
        return std::move(mine->text);
      if (const auto* table = news ? std::get_if<control::Table>(&*news) : nullptr) {
        Answers answers = answer(decoded<std::vector<std::string>>(expand(table->table)));
        answers.scope = scope_;
        link_.request(answers);
        return answers.of(0);
      }
      if (const std::optional<std::string> loss = link_.loss()) fail(ErrorCode::system, "{}", *loss);
      const control::Missing missing =
          news ? std::get<control::Missing>(*news) : control::Missing{.count = 0};
      if (!missing.reason.empty()) {
        const int culprit = missing.ranks.at(0);
        throw Failure(ErrorCode::peer_lost, fmt::format("rank {} {}", culprit, missing.reason), culprit);
      }
      if (std::exchange(asked, !asked)) {
        check_start_up_deadline(deadline, {missing.ranks, missing.count}, size());
        wait = timeout - deadline.waited();
      } else {
        link_.request(control::WhoIsMissing{scope_, rank()});
        wait = kAnswerLimit;
      }
    }
  }

  // Several ranks may be threads of this process.
  bool is_mine(const control::News& news) const {
    return std::visit(
        Match{[&](const control::Table& entries) { return entries.scope == scope_ && rank() == 0; },
              [&](const control::Answer& answer) {
                return answer.scope == scope_ && std::ranges::count(answer.ranks, rank()) != 0;
              },
              [&](const control::Missing& missing) { return missing.scope == scope_; },
              [](const auto&) { return false; }},
        news);
  }

  AgentLink& link_;
  uint64_t scope_;
};

}  // namespace

std::unique_ptr<Bootstrap> agent_bootstrap(AgentLink& link, uint64_t scope, int rank, int size) {
  return std::make_unique<AgentBootstrap>(link, scope, rank, size);
}

}  // namespace weft
