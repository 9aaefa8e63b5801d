// Resolves paths through the upper layer, and copies files up before they change.
#include "csrc/overlay/view.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <filesystem>

namespace overlay {
namespace {

namespace fs = std::filesystem;

constexpr int kMostLinks = 40;  // as in the kernel
// Distinguishes a placeholder from a program's file that has reused the inode of a deleted one.
constexpr mode_t kPlaceholderMode = S_IFREG | S_ISVTX | S_IRUSR | S_IWUSR;

void check(int result) {
  if (result < 0) throw CallError{errno};
}

void check(const std::error_code& error) {
  if (error) throw CallError{error.value()};
}

bool is_within(const std::string& path, const std::string& folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

struct stat status_of(const std::string& path) {
  struct stat status{};
  check(lstat(path.c_str(), &status));
  return status;
}

// Like status_of, but a missing file has a mode of zero.
struct stat status_if_any(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 && errno != ENOENT) throw CallError{errno};
  return status;
}

void set_times(const std::string& path, const struct stat& from) {
  const std::array times{from.st_atim, from.st_mtim};
  check(utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW));
}

// Puts the components on a stack, so that the first comes off first.
void push_components(const std::string& path, std::vector<std::string>& stack) {
  for (size_t end = path.size(); end > 0;) {
    const size_t slash = path.rfind('/', end - 1);
    const size_t start = slash == std::string::npos ? 0 : slash + 1;
    if (start < end) stack.push_back(path.substr(start, end - start));
    end = start == 0 ? 0 : start - 1;
  }
}

// Whether this is a link, such as /proc/1/fd/2, that only the kernel can follow: to a pipe, to a
// deleted file, or to a file that the program has open for writing.
bool is_open_file(const std::string& link, const std::string& target) {
  if (!is_within(link, "/proc")) return false;
  if (!target.starts_with('/')) return target.find(':') != std::string::npos;
  if (target.ends_with(" (deleted)")) return true;
  return link.find("/fd/") != std::string::npos && (status_of(link).st_mode & S_IWUSR) != 0;
}

}  // namespace

std::optional<std::string> link_target(const std::string& path) {
  std::array<char, PATH_MAX> target;
  const ssize_t length = readlink(path.c_str(), target.data(), target.size());
  if (length < 0) return std::nullopt;
  return std::string(target.data(), length);
}

View::View(std::string upper, std::vector<std::string> shared)
    : upper_(std::move(upper)), shared_(std::move(shared)) {
  shared_.insert(shared_.end(), {"/proc", "/sys"});
  root_ = {"", upper_, S_IFDIR, status_of(upper_).st_ino};
  directories_[root_.inode] = {};
}

bool View::is_upper(const std::string& actual) const { return is_within(actual, upper_); }

bool View::is_shared(const std::string& actual) const {
  return std::ranges::any_of(shared_,
                             [&](const auto& folder) { return is_within(actual, folder); });
}

std::string View::visible_path(const std::string& actual) const {
  if (!is_upper(actual)) return actual;
  return actual == upper_ ? "/" : actual.substr(upper_.size());
}

// Null unless the node is in the upper layer and shows a real directory.
const View::Directory* View::directory(const Node& node) const {
  const auto found = directories_.find(node.inode);
  return node.type == S_IFDIR && found != directories_.end() ? &found->second : nullptr;
}

View::Node View::child(const Node& parent, const std::string& name) const {
  Node node{parent.path + '/' + name, parent.actual + '/' + name};
  const Directory* lower = directory(parent);
  bool is_real = parent.inode == 0;
  if (lower != nullptr) {
    const std::string origin = lower->origin + '/' + name;
    is_real = !lower->imported.contains(name) || is_shared(origin);
    if (is_real) node.actual = origin;
  }
  struct stat status = status_if_any(node.actual);
  if (!is_real) {
    node.inode = status.st_ino;
    const auto origin = file_origins_.find(node.inode);
    if (origin != file_origins_.end() && status.st_mode == kPlaceholderMode &&
        status.st_size == 0) {
      node.actual = origin->second;
      status = status_of(node.actual);
    }
  }
  node.type = status.st_mode & S_IFMT;
  return node;
}

View::Chain View::resolve(pid_t thread, const std::string& path, bool follow) const {
  Chain chain{root_};
  std::vector<std::string> names;
  push_components(path, names);
  for (int links = 0; !names.empty();) {
    std::string name = std::move(names.back());
    names.pop_back();
    if (chain.back().type != S_IFDIR) throw CallError{chain.back().type == 0 ? ENOENT : ENOTDIR};
    if (name == ".." && chain.size() > 1) chain.pop_back();
    if (name == "." || name == "..") continue;
    if (chain.back().path == "/proc" && (name == "self" || name == "thread-self") &&
        (follow || !names.empty())) {
      name = std::to_string(thread);
    }
    Node node = child(chain.back(), name);
    if (node.path == upper_) {  // the program has learnt such a path from the kernel
      // A walk through the temporary directory must not come to the root again.
      if (names.empty() && links == 0) throw CallError{ENOENT};
      chain.resize(1);
      continue;
    }
    if (node.type == S_IFLNK && (follow || !names.empty())) {
      if (++links > kMostLinks) throw CallError{ELOOP};
      const auto target = link_target(node.actual);
      if (!target) throw CallError{errno};
      if (!is_open_file(node.actual, *target)) {
        if (target->starts_with('/')) chain.resize(1);
        push_components(*target, names);
        continue;
      }
    }
    chain.push_back(std::move(node));
  }
  return chain;
}

void View::import_name(const Node& parent, const std::string& name) {
  const Directory* lower = directory(parent);
  if (lower == nullptr || lower->imported.contains(name)) return;
  const std::string origin = lower->origin + '/' + name;
  const std::string entry = parent.actual + '/' + name;
  if (const struct stat real = status_if_any(origin); real.st_mode != 0) {
    const struct stat parent_before = status_of(parent.actual);
    if (S_ISDIR(real.st_mode)) {
      check(mkdir(entry.c_str(), (real.st_mode & ALLPERMS) | S_IRWXU));
      directories_[status_of(entry).st_ino] = {origin, {}};
    } else if (S_ISLNK(real.st_mode)) {
      check(symlink(link_target(origin).value_or("").c_str(), entry.c_str()));
    } else {
      const int file = open(entry.c_str(), O_WRONLY | O_CREAT | O_EXCL, kPlaceholderMode);
      check(file);
      close(file);
      file_origins_[status_of(entry).st_ino] = origin;
    }
    set_times(entry, real);  // programs find their newest checkpoint by its time
    set_times(parent.actual, parent_before);
  }
  directories_.at(parent.inode).imported.insert(name);
}

// Gives each existing node of the chain an entry in the upper layer.
void View::import(Chain& chain) {
  for (size_t depth = 1; depth < chain.size(); ++depth) {
    if (chain[depth].inode != 0) continue;
    const std::string name = chain[depth].path.substr(chain[depth - 1].path.size() + 1);
    import_name(chain[depth - 1], name);
    chain[depth] = child(chain[depth - 1], name);
  }
}

void View::import_all(const Node& node) {
  const Directory* lower = directory(node);
  if (lower == nullptr) return;
  std::error_code error;
  fs::directory_iterator entry(lower->origin + '/', error);
  for (; !error && entry != fs::directory_iterator(); entry.increment(error))
    import_name(node, entry->path().filename());
  check(error);
}

// Fills the placeholder in place, so that the hard links which the program made to it stay.
void View::copy_up(Node& node, bool with_contents) {
  if (is_upper(node.actual)) return;
  const std::string entry = upper_ + node.path;
  const struct stat real = status_of(node.actual);
  if (with_contents) {
    std::error_code error;
    fs::copy_file(node.actual, entry, fs::copy_options::overwrite_existing, error);
    if (error) {
      check(chmod(entry.c_str(), kPlaceholderMode & ALLPERMS));
      check(truncate(entry.c_str(), 0));
    }
    check(error);
  }
  check(chmod(entry.c_str(), (real.st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR));
  set_times(entry, real);
  file_origins_.erase(node.inode);
  node.actual = entry;
}

// A change that the real directory's permissions forbid must fail here too.
void View::check_writable(const Node& parent) const {
  if (const Directory* lower = directory(parent))
    check(access((lower->origin + '/').c_str(), W_OK | X_OK));
}

std::string View::prepare_change(Chain& chain, Use use) {
  Node& node = chain.back();
  const bool writes = use == Use::kWrite || use == Use::kTruncate;
  if (writes && (node.type == S_IFCHR || node.type == S_IFIFO || node.type == S_IFSOCK))
    return node.actual;  // these store nothing
  if (writes && node.type == S_IFBLK) throw CallError{EROFS};
  const bool creates = writes || use == Use::kCreate || use == Use::kReplace;
  if (!creates && node.type == 0) throw CallError{ENOENT};
  const bool removes = use == Use::kRemove || use == Use::kReplace;

  import(chain);
  const bool changes_parent = node.type == 0 || use == Use::kMove || removes;
  if (changes_parent && chain.size() > 1) check_writable(chain[chain.size() - 2]);
  if (node.type == S_IFDIR) {
    if (writes) check_writable(node);  // O_TMPFILE
    // It may now vanish, or lose the permissions that later imports would need.
    if (removes || use == Use::kSetAttributes) {
      import_all(node);
      directories_.erase(node.inode);
    }
  } else if (node.type != 0 && (writes || use == Use::kSetAttributes)) {
    if (node.type != S_IFREG && !is_upper(node.actual)) throw CallError{EROFS};
    if (writes) check(access(node.actual.c_str(), W_OK));
    copy_up(node, use != Use::kTruncate);
  }
  return upper_ + node.path;
}

std::string View::translate(pid_t thread, const std::string& path, Use use, bool follow) {
  const bool names_entry = use >= Use::kCreate;
  const bool ends_in_slash = path.ends_with('/');
  Chain chain = resolve(thread, path, follow || (ends_in_slash && !names_entry));
  const Node& node = chain.back();
  // The kernel decides what these endings mean for the call.
  const bool ends_in_dot = path.ends_with("/.") || path.ends_with("/..");
  const char* ending = ends_in_slash ? "/" : ends_in_dot ? "/." : "";
  if (is_shared(node.actual)) return node.actual + ending;

  switch (use) {
    case Use::kRead:
      break;
    case Use::kTest:
      if (const Directory* lower = directory(node)) return lower->origin + '/';
      break;
    case Use::kOpen:
      import_all(node);
      break;
    case Use::kEnter:  // so that the working directory follows a rename
      if (node.type != S_IFDIR) break;
      check(access(node.actual.c_str(), X_OK));
      import(chain);
      break;
    default:
      return prepare_change(chain, use) + ending;
  }
  return node.actual + ending;
}

}  // namespace overlay
