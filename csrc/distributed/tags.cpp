// Publishes tags in the store, and compares them with the peer's.
#include "csrc/distributed/tags.h"

namespace npu::hccl {
namespace {

std::string key_of(const std::string& name, bool sends) {
  return c10::str("tag/", name, sends ? "/send" : "/recv");
}

}  // namespace

void TagCheck::publish(const std::string& name, bool sends, int peer, int tag) {
  store_->set(key_of(name, sends), std::to_string(tag));
  published_.push_back({name, sends, peer, tag});
}

std::string TagCheck::compare(const Published& own) const {
  const std::string key = key_of(own.name, !own.sends);
  std::string theirs = "0";
  try {
    if (store_->check({key})) {
      theirs = store_->get_to_str(key);
      store_->deleteKey(key);
    }
  } catch (const c10::DistError&) {
    return "";  // the rank that hosted the store has exited
  }
  if (theirs == std::to_string(own.tag)) return "";
  return c10::str(
      "it has the tag ", own.tag, ", but was matched with rank ", own.peer, "'s ",
      own.sends ? "recv" : "send", " with the tag ", theirs,
      ". HCCL matches transfers in their order, so both ranks must use the same tags in "
      "the same order");
}

const std::string& TagCheck::mismatch() {
  std::call_once(compared_, [this] {
    for (const Published& own : published_) {
      if (mismatch_.empty()) mismatch_ = compare(own);
    }
  });
  return mismatch_;
}

}  // namespace npu::hccl
