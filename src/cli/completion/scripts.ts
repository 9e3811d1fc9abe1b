// The completion scripts for each shell. They only call `pawl __complete`, so they stay correct after an upgrade.

/** Answers that replace the list of candidates, and tell the shell to complete files or commands by itself. */
export const SHELLS_OWN = { files: ':files', commands: ':commands' } as const

export const SCRIPTS = {
  bash: `_pawl() {
  local words line current=\${COMP_WORDS[COMP_CWORD]}
  COMPREPLY=()
  # COMP_WORDS is split at = and : too.
  read -ra words <<< "\${COMP_LINE:0:COMP_POINT}."
  words[\${#words[@]}-1]=\${words[\${#words[@]}-1]%.}
  [[ $current == [=:] ]] && current=
  while IFS=$'\\t' read -r line _; do
    case $line in
      ${SHELLS_OWN.files}) compopt -o default 2> /dev/null ;;
      ${SHELLS_OWN.commands}) mapfile -t COMPREPLY < <(compgen -c -- "$current"); compopt -o default 2> /dev/null ;;
      *) COMPREPLY+=("\${line##*[=:]}") ;;
    esac
  done < <(command pawl __complete -- "\${words[@]:1}" 2> /dev/null)
}
complete -F _pawl pawl
`,
  zsh: `#compdef pawl
_pawl() {
  local -a lines
  lines=(\${(f)"$(command pawl __complete -- "\${(@Q)words[2,CURRENT]}" 2> /dev/null)"})
  case $lines[1] in
    ${SHELLS_OWN.files}) compset -P '--*='; _files ;;
    ${SHELLS_OWN.commands}) _command_names -e ;;
    *) lines=("\${(@)lines//:/\\\\:}"); lines=("\${(@)lines/$'\\t'/:}"); _describe pawl lines ;;
  esac
}
if [[ $funcstack[1] == _pawl ]]; then _pawl "$@"; else compdef _pawl pawl; fi
`,
  fish: `function __pawl_complete
    set -l current (commandline -ct)
    set -l lines (command pawl __complete -- (commandline -opc)[2..] "$current" 2> /dev/null)
    switch "$lines[1]"
        case ${SHELLS_OWN.files}
            __fish_complete_path "$current"
        case ${SHELLS_OWN.commands}
            __fish_complete_command
        case '*'
            string join \\n -- $lines
    end
end
complete -c pawl -f -a '(__pawl_complete)'
`,
}
