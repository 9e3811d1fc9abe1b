export const KiB = 1024
export const MiB = 1024 * KiB
export const GiB = 1024 * MiB
export const HOUR_MS = 3_600_000
export const DAY_MS = 24 * HOUR_MS
/** The longest delay that a timer can have. Node fires a timer with a longer one immediately. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1

export function formatBytes(bytes: number): string {
  if (bytes < KiB) return `${bytes} B`
  const [unit, name] = bytes < MiB ? [KiB, 'KiB'] : bytes < GiB ? [MiB, 'MiB'] : [GiB, 'GiB']
  return `${(bytes / unit).toFixed(1).replace(/\.0$/, '')} ${name}`
}

/** Formats a count, as in `30,112 files`. It avoids `Intl`, whose loading costs a short command a third of its time. */
export function count(amount: number, noun: string, plural = `${noun}s`): string {
  return `${String(amount).replace(/\B(?=(\d{3})+$)/g, ',')} ${amount === 1 ? noun : plural}`
}

/** The first few of `items`, and how many more there are. */
export function abridge(items: readonly string[], shown = 5): string {
  const rest = items.length - shown
  return items.slice(0, shown).join(', ') + (rest > 0 ? ` and ${count(rest, 'more', 'more')}` : '')
}

export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`
}

export function parseNumber(text: string): number | undefined {
  return /^\d+(\.\d+)?$/.test(text) ? Number(text) : undefined
}

/** Parses a size into bytes. `2GiB` and `2G` count in 1024s, and `2GB` in thousands. */
export function parseSize(text: string): number | undefined {
  const [, amount, prefix = '', unit] = /^(\d+(?:\.\d+)?) ?([kmgt]?)(i?b)?$/.exec(text.toLowerCase()) ?? []
  if (amount === undefined) return undefined
  return Math.round(Number(amount) * (unit === 'b' ? 1000 : 1024) ** (prefix ? 'kmgt'.indexOf(prefix) + 1 : 0))
}

export function formatSeconds(seconds: number): string {
  return seconds < 60 ? `${seconds.toFixed(1)}s` : `${Math.floor(seconds / 60)}m${Math.floor(seconds % 60)}s`
}

/** Returns the time `seconds` from now as an ISO string, or undefined for no limit. */
export function after(seconds: number | null | undefined): string | undefined {
  return seconds ? new Date(Date.now() + seconds * 1000).toISOString() : undefined
}
