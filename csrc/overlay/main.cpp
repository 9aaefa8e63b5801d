// torch-npu-overlay UPPER [SHARED...] -- COMMAND...
//
// Runs a command so that its changes to files, and those of its descendants, go to the empty
// directory UPPER. Only changes below the SHARED directories are real. It exits with the command's
// status.
//
// It redirects system calls with seccomp and ptrace. A mount would need privileges or user
// namespaces, which containers often lack, and LD_PRELOAD would miss the programs that call the
// kernel directly, as Rust's and Go's do. It guards against accidents, not against a hostile
// program.
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <span>
#include <system_error>

#include "csrc/overlay/system_calls.h"

namespace overlay {
namespace {

constexpr int kOwnFailure = 125;  // as for env and timeout

volatile sig_atomic_t command_id = 0;

void require(bool succeeded, const char* action) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), action);
}

// The terminal signals the command directly, but our parent can signal only this process.
void forward_signals() {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  action.sa_sigaction = [](int number, siginfo_t* sender, void*) {
    if (sender->si_code == SI_USER && sender->si_pid == getppid()) kill(command_id, number);
  };
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2})
    sigaction(number, &action, nullptr);
}

pid_t start(char** command) {
  std::array<int, 2> traced{};
  require(pipe2(traced.data(), O_CLOEXEC) == 0, "making a pipe");
  const pid_t child = fork();
  require(child >= 0, "starting a process");
  if (child == 0) {
    close(traced[1]);
    if (char go = 0; read(traced[0], &go, 1) != 1) _exit(kOwnFailure);
    install_filter();
    execvp(command[0], command);
    require(false, command[0]);
  }
  constexpr long kOptions = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD |
                            PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                            PTRACE_O_TRACEEXEC;
  require(ptrace(PTRACE_SEIZE, child, 0L, kOptions) == 0, "tracing a process with ptrace");
  command_id = child;
  forward_signals();
  require(write(traced[1], "", 1) == 1, "starting a process");
  return child;
}

// Returns the command's wait status.
int supervise(pid_t command, View& view) {
  std::unordered_map<pid_t, Tracee> tracees;
  for (;;) {
    int status = 0;
    const pid_t id = waitpid(-1, &status, __WALL);
    require(id > 0, "waiting for a process");
    if (!WIFSTOPPED(status)) {
      if (id == command) return status;
      tracees.erase(id);
      continue;
    }
    const int event = status >> 16;
    const long signal = WSTOPSIG(status);
    if (event == PTRACE_EVENT_SECCOMP) {
      redirect_call(tracees.try_emplace(id, id).first->second, view);
    } else if (signal == (SIGTRAP | 0x80)) {
      tracees.at(id).end_call();
    } else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
      ptrace(PTRACE_LISTEN, id, 0L, 0L);  // it stays stopped until SIGCONT
    } else {
      if (event == PTRACE_EVENT_EXEC) {  // its buffer is gone, and it may have changed its id
        unsigned long former = id;
        ptrace(PTRACE_GETEVENTMSG, id, 0L, &former);
        tracees.erase(id);
        tracees.erase(static_cast<pid_t>(former));
      }
      ptrace(PTRACE_CONT, id, 0L, event == 0 ? signal : 0L);
    }
  }
}

int run(std::span<char*> words) {
  const auto separator = std::ranges::find(words, std::string_view("--"));
  if (separator == words.begin() || words.end() - separator < 2)
    throw std::invalid_argument("usage: torch-npu-overlay UPPER [SHARED...] -- COMMAND...");
  std::vector<std::string> folders;
  for (const char* word : std::span(words.begin(), separator))
    folders.push_back(std::filesystem::canonical(word));
  View view(folders.front(), {folders.begin() + 1, folders.end()});

  // The kernel would write a core dump into a real directory.
  const rlimit no_core{};
  require(setrlimit(RLIMIT_CORE, &no_core) == 0, "turning core dumps off");
  const pid_t command = start(&*(separator + 1));
  umask(0);
  const int status = supervise(command, view);
  if (WIFSIGNALED(status)) {
    std::signal(WTERMSIG(status), SIG_DFL);
    std::raise(WTERMSIG(status));
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : kOwnFailure;
}

}  // namespace
}  // namespace overlay

int main(int count, char** words) {
  try {
    return overlay::run({words + 1, words + count});
  } catch (const std::exception& error) {
    std::cerr << "torch-npu-overlay: " << error.what() << '\n';
    return overlay::kOwnFailure;
  }
}
