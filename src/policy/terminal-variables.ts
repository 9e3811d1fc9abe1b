// The variables that differ from one terminal to the next, and on which no check is taken to depend.

const words = (text: string): string[] => text.trim().split(/\s+/)

const TERMINALS = words(`
  TERM TERM_* TERMINFO* TERMCAP TERMINAL_EMULATOR COLORTERM COLORFGBG LINES COLUMNS TTY GPG_TTY LC_TERMINAL*
  TMUX* STY WINDOW WINDOWID ZELLIJ* KITTY_* WEZTERM_* ALACRITTY_* GHOSTTY_* KONSOLE_* GNOME_TERMINAL_* VTE_VERSION
  TILIX_ID TERMINATOR_* ITERM_* WARP_* WT_* WSL_INTEROP WSLENV`)

const EDITORS = words(`
  VSCODE_* CURSOR_* ZED_* INTELLIJ_* NVIM NVIM_* VIM VIMRUNTIME MYVIMRC INSIDE_EMACS CHROME_DESKTOP GDK_BACKEND
  ORIGINAL_XDG_CURRENT_DESKTOP EDITOR VISUAL BROWSER PAGER *_PAGER MANPAGER GIT_EDITOR GIT_ASKPASS SSH_ASKPASS*`)

const LOGINS = words(`
  SSH_CLIENT SSH_CONNECTION SSH_TTY SSH_AUTH_SOCK MOTD_SHOWN MAIL DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_* SESSION_MANAGER
  XDG_SESSION_* XDG_SEAT* XDG_VTNR XDG_ACTIVATION_TOKEN DESKTOP_STARTUP_ID GIO_LAUNCHED_* INVOCATION_ID JOURNAL_STREAM
  SYSTEMD_EXEC_PID MANAGERPID MEMORY_PRESSURE_*`)

const SHELLS = words(`
  _ PWD OLDPWD SHLVL PS0 PS1 PS2 PS4 PROMPT PROMPT_* RPROMPT HISTFILE HISTSIZE HISTFILESIZE HISTCONTROL LS_COLORS LSCOLORS
  STARSHIP_* ATUIN_* MCFLY_* P9K_* _P9K_* POSH_* DIRENV_* __MISE_* FNM_MULTISHELL_PATH _ZO_*`)

/** What npm says of the script that started pawl. */
const SCRIPTS = words('INIT_CWD npm_command npm_lifecycle_*')

/** What pawl and the agents tell their own children. */
const AGENTS = words(`
  PAWL_* AGENT AI_AGENT CLAUDECODE CLAUDE_* CODEX_* GEMINI_CLI* OPENCODE*
  COREPACK_ENABLE_AUTO_PIN NoDefaultCurrentDirectoryInExePath`)

const ALL = new RegExp(
  `^(${[...TERMINALS, ...EDITORS, ...LOGINS, ...SHELLS, ...SCRIPTS, ...AGENTS].join('|').replaceAll('*', '.*')})$`,
)

export function isOfTheTerminal(variable: string): boolean {
  return ALL.test(variable)
}

/** What Codex sets for each of its commands, whatever the user has. These can change what a check does. */
export const AGENTS_CONSTANTS: Record<string, string> = {
  NO_COLOR: '1',
  LANG: 'C.UTF-8',
  LC_CTYPE: 'C.UTF-8',
  LC_ALL: 'C.UTF-8',
}
