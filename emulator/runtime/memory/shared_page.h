#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace emu {

// Opens a file that another process of the same user has open. Throws if it is gone.
int open_file_of(int process, int descriptor);

// A page of zeros that other processes can map, given its id, until its maker lets go of it.
class SharedPage {
 public:
  SharedPage();
  // Throws if the id is not a live page's.
  explicit SharedPage(uint64_t id);
  SharedPage(const SharedPage&) = delete;
  SharedPage& operator=(const SharedPage&) = delete;
  ~SharedPage();

  uint64_t id() const { return id_; }
  int maker() const { return static_cast<int>(id_ >> 42); }
  // Turns false in other processes, and the content turns to zeros, when the maker lets go.
  bool is_live() const;

  template <class T>
  T& as() const {
    static_assert(sizeof(T) <= kBytes - 8);
    return *reinterpret_cast<T*>(start_ + 8);
  }

  // The id as CANN's keys and handles carry it. The prefix holds the version of the pages' layout.
  std::string key() const;
  static uint64_t id_in(const char* key, size_t longest);

 private:
  static constexpr size_t kBytes = 4096;

  void map(int file);

  uint64_t id_;  // the maker's pid, its descriptor of the file, and the page's number
  bool made_here_;
  char* start_ = nullptr;
};

}  // namespace emu
