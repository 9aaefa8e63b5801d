// The seccomp filter, and the handler of each system call that it traces.
#include "csrc/overlay/system_calls.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <map>
#include <system_error>

namespace overlay {
namespace {

// From 424 on, system call numbers are the same on all architectures. Older headers lack these
// names.
constexpr int kIoUringSetup = 425;
constexpr int kOpenTree = 428;
constexpr int kFsopen = 430;
constexpr int kFspick = 433;
constexpr int kOpenat2 = 437;
constexpr int kFaccessat2 = 439;
constexpr int kMountSetattr = 442;
constexpr int kFirstUnknown = 452;

// These fail as on an older kernel, so programs fall back to calls that are redirected.
constexpr std::array kAbsent{kIoUringSetup, kOpenTree, kFsopen, kFspick, kOpenat2, kMountSetattr};
constexpr std::array kForbidden{SYS_mount,  SYS_umount2, SYS_pivot_root,       SYS_chroot,
                                SYS_swapon, SYS_acct,    SYS_open_by_handle_at};

constexpr int kNone = -1;

// One stopped system call. The integers that its methods take are positions of arguments.
class Call {
 public:
  Call(Tracee& tracee, View& view) : tracee_(tracee), view_(view) {}

  bool has(int flags, uint64_t flag) const { return (tracee_.argument(flags) & flag) != 0; }
  bool follows(int flags) const { return !has(flags, AT_SYMLINK_NOFOLLOW); }

  // Redirects a path that is relative to the descriptor `base`, or with kNone to the working
  // directory. Returns the path that the kernel will use, or "" if the call is about the descriptor
  // itself.
  std::string path(int base, int position, Use use, bool follow) {
    const uint64_t address = tracee_.argument(position);
    const std::string given = address == 0 ? "" : tracee_.read_path(address);
    if (given.empty()) {
      if (base != kNone && use >= Use::kWrite) descriptor(base);
      return "";
    }
    std::string actual = view_.translate(tracee_.id(), absolute(base, given), use, follow);
    if (actual != given) tracee_.set_argument(position, actual);
    return actual;
  }

  void name(int base, int position, Use use) { path(base, position, use, /*follow=*/false); }

  void open(int base, int position, uint64_t flags) {
    const bool is_exclusive = (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0;
    Use use = Use::kOpen;
    if ((flags & O_PATH) != 0) {
      use = Use::kRead;
    } else if (is_exclusive) {
      use = Use::kCreate;
    } else if ((flags & O_TRUNC) != 0 && (flags & O_DIRECTORY) == 0) {
      use = Use::kTruncate;
    } else if ((flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != 0) {
      use = Use::kWrite;
    }
    path(base, position, use, use != Use::kCreate && (flags & O_NOFOLLOW) == 0);
  }

  void open_with_flags_at(int base, int position, int flags) {
    open(base, position, tracee_.argument(flags));
  }

  // A placeholder means nothing outside the upper layer.
  void same_layer(const std::string& from, const std::string& to) const {
    if (!from.empty() && !from.starts_with("/proc/") &&
        view_.is_shared(from) != view_.is_shared(to))
      throw CallError{EXDEV};
  }

  void rename(int from_base, int from, int to_base, int to) {
    const std::string source = path(from_base, from, Use::kMove, /*follow=*/false);
    same_layer(source, path(to_base, to, Use::kReplace, /*follow=*/false));
  }

  void link(int from_base, int from, int to_base, int to, bool follow) {
    const std::string source = path(from_base, from, Use::kLink, follow);
    same_layer(source, path(to_base, to, Use::kCreate, /*follow=*/false));
  }

  // A descriptor that was opened only for reading still lets its holder change the attributes.
  void descriptor(int position) const {
    const std::string actual = opened(position);
    const bool has_name = actual.starts_with('/') && !actual.ends_with(" (deleted)");
    if (has_name && !view_.is_upper(actual) && !view_.is_shared(actual)) throw CallError{EROFS};
  }

  // A script can see the path that it was started by, so the path is changed only if it names
  // another file.
  void execute(int base, int position, bool follow) {
    const std::string given = tracee_.read_path(tracee_.argument(position));
    if (given.empty()) return;
    const std::string actual =
        view_.translate(tracee_.id(), absolute(base, given), Use::kRead, follow);
    const std::string unchanged = given.starts_with('/') ? given : opened(base) + '/' + given;
    struct stat ours{};
    struct stat kernels{};
    const bool is_same = stat(actual.c_str(), &ours) == 0 &&
                         stat(unchanged.c_str(), &kernels) == 0 && ours.st_dev == kernels.st_dev &&
                         ours.st_ino == kernels.st_ino;
    if (!is_same) tracee_.set_argument(position, actual);
  }

  void socket_address(Use use, bool follow) {
    constexpr size_t kPathStart = offsetof(sockaddr_un, sun_path);
    const auto length = static_cast<socklen_t>(tracee_.argument(2));
    if (length <= kPathStart || length > sizeof(sockaddr_un)) return;
    const std::string address = tracee_.read(tracee_.argument(1), length);
    sa_family_t family = 0;
    std::memcpy(&family, address.data(), sizeof(family));
    const std::string given = address.c_str() + kPathStart;
    if (family != AF_UNIX || given.empty()) return;
    std::string actual = view_.translate(tracee_.id(), absolute(kNone, given), use, follow);
    if (actual == given) return;
    if (actual.size() >= sizeof(sockaddr_un::sun_path)) actual = shortened(actual);
    tracee_.set_argument(1, address.substr(0, kPathStart) + actual);
    tracee_.set_argument(2, kPathStart + actual.size() + 1);
  }

  void working_directory() {
    const std::string actual = opened(kNone);
    if (!view_.is_upper(actual) || actual.ends_with(" (deleted)")) return;
    const std::string visible = view_.visible_path(actual) + '\0';
    if (visible.size() > tracee_.argument(1)) throw CallError{ERANGE};
    tracee_.write(tracee_.argument(0), visible);
    tracee_.skip_call(std::ssize(visible));
  }

 private:
  std::string opened(int position) const {
    const int number = position == kNone ? AT_FDCWD : static_cast<int>(tracee_.argument(position));
    const std::string link = number == AT_FDCWD ? "/cwd" : "/fd/" + std::to_string(number);
    const auto target = link_target("/proc/" + std::to_string(tracee_.id()) + link);
    if (!target) throw CallError{EBADF};
    return *target;
  }

  std::string absolute(int base, const std::string& given) const {
    if (given.starts_with('/')) return given;
    const std::string start = opened(base);
    if (!start.starts_with('/')) throw CallError{ENOTDIR};
    return view_.visible_path(start) + '/' + given;
  }

  // A socket's path has at most 107 bytes, so this names its directory through one of our
  // descriptors.
  static std::string shortened(const std::string& actual) {
    static std::map<std::pair<dev_t, ino_t>, int> directories;
    const size_t slash = actual.rfind('/');
    const std::string folder = actual.substr(0, slash);
    struct stat status{};
    if (stat(folder.c_str(), &status) != 0) throw CallError{errno};
    const auto [entry, is_new] = directories.try_emplace({status.st_dev, status.st_ino});
    if (is_new) entry->second = ::open(folder.c_str(), O_PATH);
    std::string result = "/proc/" + std::to_string(getpid()) + "/fd/" +
                         std::to_string(entry->second) + actual.substr(slash);
    if (result.size() >= sizeof(sockaddr_un::sun_path)) throw CallError{ENAMETOOLONG};
    return result;
  }

  Tracee& tracee_;
  View& view_;
};

using Handler = void (*)(Call&);

// For the calls whose only path is their first argument.
template <Use use, bool follow>
void first_path(Call& call) {
  call.path(kNone, 0, use, follow);
}

// For those that start with a directory's descriptor and a path.
template <Use use, bool follow>
void path_at(Call& call) {
  call.path(0, 1, use, follow);
}

template <Use use, int flags>
void path_at_with_flags(Call& call) {
  call.path(0, 1, use, call.follows(flags));
}

void first_descriptor(Call& call) { call.descriptor(0); }

const std::map<long, Handler> kHandlers{
    {SYS_openat, [](Call& call) { call.open_with_flags_at(0, 1, 2); }},
    {SYS_newfstatat, path_at_with_flags<Use::kRead, 3>},
    {SYS_statx, path_at_with_flags<Use::kRead, 2>},
    {SYS_statfs, first_path<Use::kRead, true>},
    {SYS_readlinkat, path_at<Use::kRead, false>},
    {SYS_faccessat, path_at<Use::kTest, true>},
    {kFaccessat2, path_at_with_flags<Use::kTest, 3>},
    {SYS_getxattr, first_path<Use::kRead, true>},
    {SYS_lgetxattr, first_path<Use::kRead, false>},
    {SYS_listxattr, first_path<Use::kRead, true>},
    {SYS_llistxattr, first_path<Use::kRead, false>},
    {SYS_inotify_add_watch, [](Call& call) { call.path(kNone, 1, Use::kEnter, true); }},
    {SYS_chdir, first_path<Use::kEnter, true>},
    {SYS_getcwd, [](Call& call) { call.working_directory(); }},
    {SYS_execve, [](Call& call) { call.execute(kNone, 0, true); }},
    {SYS_execveat, [](Call& call) { call.execute(0, 1, call.follows(4)); }},
    {SYS_connect, [](Call& call) { call.socket_address(Use::kRead, true); }},

    {SYS_truncate, first_path<Use::kWrite, true>},
    {SYS_mkdirat, path_at<Use::kCreate, false>},
    {SYS_mknodat, path_at<Use::kCreate, false>},
    {SYS_symlinkat, [](Call& call) { call.name(1, 2, Use::kCreate); }},
    {SYS_bind, [](Call& call) { call.socket_address(Use::kCreate, false); }},
    {SYS_linkat, [](Call& call) { call.link(0, 1, 2, 3, call.has(4, AT_SYMLINK_FOLLOW)); }},
    {SYS_unlinkat, path_at<Use::kRemove, false>},
    {SYS_renameat, [](Call& call) { call.rename(0, 1, 2, 3); }},
    {SYS_renameat2, [](Call& call) { call.rename(0, 1, 2, 3); }},

    {SYS_fchmodat, path_at<Use::kSetAttributes, true>},
    {SYS_fchownat, path_at_with_flags<Use::kSetAttributes, 4>},
    {SYS_utimensat, path_at_with_flags<Use::kSetAttributes, 3>},
    {SYS_setxattr, first_path<Use::kSetAttributes, true>},
    {SYS_lsetxattr, first_path<Use::kSetAttributes, false>},
    {SYS_removexattr, first_path<Use::kSetAttributes, true>},
    {SYS_lremovexattr, first_path<Use::kSetAttributes, false>},
    {SYS_fchmod, first_descriptor},
    {SYS_fchown, first_descriptor},
    {SYS_fsetxattr, first_descriptor},
    {SYS_fremovexattr, first_descriptor},

#ifdef SYS_open  // newer architectures have only the calls above
    {SYS_open, [](Call& call) { call.open_with_flags_at(kNone, 0, 1); }},
    {SYS_creat, first_path<Use::kTruncate, true>},
    {SYS_stat, first_path<Use::kRead, true>},
    {SYS_lstat, first_path<Use::kRead, false>},
    {SYS_readlink, first_path<Use::kRead, false>},
    {SYS_access, first_path<Use::kTest, true>},
    {SYS_mkdir, first_path<Use::kCreate, false>},
    {SYS_mknod, first_path<Use::kCreate, false>},
    {SYS_symlink, [](Call& call) { call.name(kNone, 1, Use::kCreate); }},
    {SYS_link, [](Call& call) { call.link(kNone, 0, kNone, 1, false); }},
    {SYS_unlink, first_path<Use::kRemove, false>},
    {SYS_rmdir, first_path<Use::kRemove, false>},
    {SYS_rename, [](Call& call) { call.rename(kNone, 0, kNone, 1); }},
    {SYS_chmod, first_path<Use::kSetAttributes, true>},
    {SYS_chown, first_path<Use::kSetAttributes, true>},
    {SYS_lchown, first_path<Use::kSetAttributes, false>},
    {SYS_utime, first_path<Use::kSetAttributes, true>},
    {SYS_utimes, first_path<Use::kSetAttributes, true>},
    {SYS_futimesat, path_at<Use::kSetAttributes, true>},
#endif
};

}  // namespace

void install_filter() {
  std::vector<sock_filter> program;
  const auto load = [&](uint32_t offset) {
    program.push_back({BPF_LD | BPF_W | BPF_ABS, 0, 0, offset});
  };
  const auto give = [&](uint32_t action) { program.push_back({BPF_RET | BPF_K, 0, 0, action}); };
  const auto give_if = [&](uint16_t test, uint32_t value, uint32_t action) {
    program.push_back({static_cast<uint16_t>(BPF_JMP | test | BPF_K), 0, 1, value});
    give(action);
  };
  load(offsetof(seccomp_data, arch));
  program.push_back({BPF_JMP | BPF_JEQ | BPF_K, 1, 0, kAuditArchitecture});
  give(SECCOMP_RET_ERRNO | ENOSYS);
  load(offsetof(seccomp_data, nr));
  give_if(BPF_JGE, kFirstUnknown, SECCOMP_RET_ERRNO | ENOSYS);
  for (const auto& [number, handler] : kHandlers) give_if(BPF_JEQ, number, SECCOMP_RET_TRACE);
  for (const int number : kAbsent) give_if(BPF_JEQ, number, SECCOMP_RET_ERRNO | ENOSYS);
  for (const int number : kForbidden) give_if(BPF_JEQ, number, SECCOMP_RET_ERRNO | EPERM);
  give(SECCOMP_RET_ALLOW);

  const sock_fprog filter{static_cast<uint16_t>(program.size()), program.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) != 0 ||
      prctl(PR_SET_SECCOMP, static_cast<long>(SECCOMP_MODE_FILTER), &filter) != 0) {
    throw std::system_error(errno, std::generic_category(), "installing a seccomp filter");
  }
}

void redirect_call(Tracee& tracee, View& view) {
  tracee.begin_call();
  try {
    const auto handler = kHandlers.find(tracee.call_number());
    if (handler == kHandlers.end()) throw CallError{ENOSYS};  // traced by the program's own filter
    Call call(tracee, view);
    handler->second(call);
  } catch (const CallError& error) {
    tracee.skip_call(-error.number);
  }
  tracee.resume_call();
}

}  // namespace overlay
