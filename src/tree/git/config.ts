// Parses just enough of Git's config syntax to copy the settings that cannot run a program.

export interface Setting {
  /** The section's header, as `[core]` or `[branch "main"]`; empty if it is written in any other way. */
  section: string
  name: string
  value: string
}

const HEADER = /^\[([A-Za-z]+)( "[^"\\\s]+")?\]$/
const REMOTE_NAME = /^(\.|\w[\w./-]*)$/
const REMOTE_URL = /^(https?:\/\/|file:\/\/\/|git:\/\/|ssh:\/\/\w|\w[\w.-]*@\w[\w.-]*:|\/)[\w./@:~%+-]*$/
const REFSPEC = /^\+?refs\/[\w./*-]+:refs\/remotes\/[\w./*-]+$/

export function parseConfig(text: string): Setting[] {
  let section = ''
  return text.split('\n').flatMap((raw) => {
    const line = raw.trim()
    const header = HEADER.exec(line)
    if (line.startsWith('[')) section = header ? `[${header[1]?.toLowerCase()}${header[2] ?? ''}]` : ''
    if (header || /^([#;]|$)/.test(line)) return []
    const [, name = line, value = ''] = /^([A-Za-z][\w-]*)\s*=\s*(.*)$/.exec(line) ?? []
    return [{ section, name: name.toLowerCase(), value }]
  })
}

export function formatConfig(settings: Setting[]): string {
  const heading = (at: number): string =>
    settings[at]?.section === settings[at - 1]?.section ? '' : `${settings[at]?.section}\n`
  return settings.map(({ name, value }, at) => `${heading(at)}\t${name} = ${value}\n`).join('')
}

export function settingId({ section, name, value }: Setting): string {
  return `${section} ${name} ${value}`
}

export function isTracking({ section, name, value }: Setting): boolean {
  if (!section.startsWith('[branch "')) return false
  return (name === 'remote' && REMOTE_NAME.test(value)) || (name === 'merge' && /^refs\/[\w./@+-]+$/.test(value))
}

/** Whether a setting is one that `git submodule init` writes. That leaves out `update`, which can be a command. */
export function isSubmoduleInit({ section, name, value }: Setting): boolean {
  if (!section.startsWith('[submodule "')) return false
  return name === 'url' ? REMOTE_URL.test(value) : name === 'active' && /^(true|false)$/.test(value)
}

/** Whether a setting is one of the harmless ones that a new repository needs in order to work. */
export function isEssential(setting: Setting): boolean {
  const { section, name, value } = setting
  if (section.startsWith('[remote "'))
    return name === 'url' ? REMOTE_URL.test(value) : name === 'fetch' && REFSPEC.test(value)
  if (section === '[extensions]') return /^(objectformat sha\d+|refstorage (files|reftable))$/.test(`${name} ${value}`)
  if (section !== '[core]') return isTracking(setting) || isSubmoduleInit(setting)
  const flags = ['repositoryformatversion', 'filemode', 'bare', 'logallrefupdates', 'symlinks', 'ignorecase']
  return flags.includes(name) && /^\w+$/.test(value)
}

/** Whether a setting has the placeholder that a workspace sees in place of a login in a URL. */
export function hasLogin({ value }: Setting): boolean {
  return value.includes('pawl_placeholder_')
}

/** Removes from a Git config the logins in URLs, and the `extraheader` lines in which CI jobs keep a token. */
export function withoutLogins(text: string): string {
  return text.replace(/(https?:\/\/)[^\s/"]*@/gi, '$1').replace(/^[ \t]*extraheader\s*=.*\n?/gim, '')
}

/** `text` with `settings` in place of the lines that set the same names. The rest stays as the user wrote it. */
export function withSettings(text: string, settings: Setting[]): string {
  let header = ''
  const kept = text.split(/(?<=\n)/).filter((line) => {
    if (line.trim().startsWith('[')) header = line
    const [old] = parseConfig(`${header}\n${line}`)
    return !settings.some(({ section, name }) => section === old?.section && name === old.name)
  })
  return kept.join('').replace(/([^\n])$/, '$1\n') + formatConfig(settings)
}
