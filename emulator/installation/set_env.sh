# Makes the emulator this shell's CANN installation. Source it from bash or zsh.

if [ -n "${BASH_VERSION:-}" ]; then
  _npu_emu_home=${BASH_SOURCE[0]}
elif [ -n "${ZSH_VERSION:-}" ]; then
  _npu_emu_home=${(%):-%x}
else
  echo "set_env.sh: only bash and zsh let a sourced file find its own path. Use one of them." >&2
  return 1
fi
_npu_emu_home=$(readlink -f -- "$_npu_emu_home") || return 1
_npu_emu_home=${_npu_emu_home%/*}
if [[ $_npu_emu_home == *:* ]]; then
  echo "set_env.sh: a search path cannot hold $_npu_emu_home, which contains a colon." >&2
  unset _npu_emu_home
  return 1
fi

# Prints the search path $2 with the folder $1 moved or added to its front.
_npu_emu_in_front() {
  local rest=":$2:"
  while [[ $rest == *":$1:"* ]]; do rest=${rest%%":$1:"*}:${rest#*":$1:"}; done
  rest=${rest#:}
  rest=${rest%:}
  printf '%s' "$1${rest:+:$rest}"
}

export ASCEND_HOME_PATH="$_npu_emu_home"
export ASCEND_TOOLKIT_HOME="$_npu_emu_home"
export ASCEND_AICPU_PATH="$_npu_emu_home"
export ASCEND_OPP_PATH="$_npu_emu_home/opp"
export TOOLCHAIN_HOME="$_npu_emu_home/toolkit"
export LD_LIBRARY_PATH="$(_npu_emu_in_front "$_npu_emu_home/lib64" "${LD_LIBRARY_PATH:-}")"
export PATH="$(_npu_emu_in_front "$_npu_emu_home/bin" "${PATH:-}")"
export PYTHONPATH="$(_npu_emu_in_front "$_npu_emu_home/python/site-packages" "${PYTHONPATH:-}")"

unset -f _npu_emu_in_front
unset _npu_emu_home
