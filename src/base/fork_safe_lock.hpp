#pragma once

#include <atomic>

namespace redpoll {

/// A lock for one object. A mutex that a fork caught held would stay so in the child; this one is free there.
///
/// The child then sees whatever the holder had got to. So what the lock guards must be valid at every moment: build a
/// new value aside, and put it in place with one atomic store.
class ForkSafeLock {
 public:
  /// While it waits, it throws as Watch::check does.
  void lock();
  void unlock();

 private:
  std::atomic<int> word_ = 0;  // 0 if free, else the holder's fork generation above a bit for "someone waits".
};

}  // namespace redpoll
