// Small pages of memory that processes share, for IPC events and memory handles.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace emu {

// Opens a file that another process of the same user has open. Throws if it is gone.
int open_file_of(int process, int descriptor);

// A zero-initialized page that other processes can map by its id, until its creator destroys it.
class SharedPage {
 public:
  SharedPage();
  // Maps an existing page. Throws if it no longer exists.
  explicit SharedPage(uint64_t id);
  SharedPage(const SharedPage&) = delete;
  SharedPage& operator=(const SharedPage&) = delete;
  ~SharedPage();

  uint64_t id() const { return id_; }
  int creator() const { return static_cast<int>(id_ >> 42); }
  // When the creator destroys the page, this becomes false in other processes and the content
  // becomes zeros.
  bool is_live() const;

  template <class T>
  T& as() const {
    static_assert(sizeof(T) <= kBytes - 8);
    return *reinterpret_cast<T*>(start_ + 8);
  }

  // Convert the id to and from the text in CANN's keys and handles, whose prefix holds the version
  // of the page layout.
  std::string key() const;
  static uint64_t id_in(const char* key, size_t longest);

 private:
  static constexpr size_t kBytes = 4096;

  void map(int file);

  uint64_t id_;  // Packs the creator's pid, its file descriptor and the page number.
  bool is_creator_;
  char* start_ = nullptr;
};

}  // namespace emu
