// The file system as the traced program sees it: the real files, with its own changes on top.
//
// Note [Placeholders]
// Changes live in a private tree, the upper layer, under the paths that the program knows. Before a
// real file is renamed, linked or deleted, it gets a placeholder there: an empty file or directory
// whose inode is mapped to the real path, its origin. The kernel then performs the call on the
// placeholder, so errors and atomicity are the kernel's own. Contents are copied only when they are
// about to change.
#pragma once

#include <sys/stat.h>

#include <exception>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace overlay {

// Thrown to make the program's system call fail with this errno.
struct CallError : std::exception {
  explicit CallError(int number) : number(number) {}
  int number;
};

// What a system call does with a path. The uses from kWrite on modify something, and those from
// kCreate on modify a directory entry.
enum class Use : uint8_t {
  kRead,      // reads the file or its attributes
  kTest,      // asks for permissions
  kOpen,      // as kRead, and may list a directory
  kEnter,     // makes it the working directory
  kWrite,     // changes the contents, or creates the file
  kTruncate,  // as kWrite, but the old contents are not needed
  kSetAttributes,
  kLink,     // is the source of a hard link
  kCreate,   // adds a name, and fails if it exists
  kMove,     // is the source of a rename
  kReplace,  // is its destination
  kRemove,
};

std::optional<std::string> link_target(const std::string& path);

class View {
 public:
  // Below the `shared` directories, which must be canonical, changes are real.
  View(std::string upper, std::vector<std::string> shared);

  // Prepares the upper layer for the use, and returns the path to give the kernel instead of the
  // absolute `path`. `follow` says whether to follow a symbolic link in the last component.
  std::string translate(pid_t thread, const std::string& path, Use use, bool follow);

  // The program's name for a path that the kernel reports, such as a working directory.
  std::string visible_path(const std::string& actual) const;
  bool is_upper(const std::string& actual) const;
  bool is_shared(const std::string& actual) const;

 private:
  struct Node {
    std::string path;    // as the program sees it; empty for the root
    std::string actual;  // where its contents are, or would be if it existed
    mode_t type = 0;     // zero if it does not exist
    ino_t inode = 0;     // of its entry in the upper layer, or zero
  };

  struct Directory {
    std::string origin;
    std::unordered_set<std::string> imported;  // for these names, only the upper layer counts
  };

  using Chain = std::vector<Node>;  // from the root to a file

  Chain resolve(pid_t thread, const std::string& path, bool follow) const;
  Node child(const Node& parent, const std::string& name) const;
  const Directory* directory(const Node& node) const;

  void import(Chain& chain);
  void import_name(const Node& parent, const std::string& name);
  void import_all(const Node& node);
  void copy_up(Node& node, bool with_contents);
  void check_writable(const Node& parent) const;
  std::string prepare_change(Chain& chain, Use use);

  std::string upper_;
  std::vector<std::string> shared_;
  Node root_;
  std::unordered_map<ino_t, Directory> directories_;
  std::unordered_map<ino_t, std::string> file_origins_;
};

}  // namespace overlay
