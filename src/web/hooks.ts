import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks'
import { PawlError, toPawlError } from '../model/errors.ts'

export interface Loaded<T> {
  value?: T | undefined
  error?: PawlError | undefined
}

/**
 * Calls `load` whenever `key` or `version` changes. If only `version` changed, the previous value is returned
 * meanwhile. One load runs at a time, so that neither a burst of events nor a held key piles up requests.
 */
export function useLoad<T>(key: string, version: unknown, load: () => Promise<T>): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T> & { key?: string }>({})
  const work = useRef<{ next?: { key: string; load(): Promise<T> } | undefined; isBusy?: boolean }>({}).current
  useLayoutEffect(() => {
    work.next = { key, load }
    const drain = async (): Promise<void> => {
      for (let job = work.next; job; job = work.next) {
        Object.assign(work, { next: undefined, isBusy: true })
        const outcome = await job.load().then(
          (value) => ({ value }),
          (error) => ({ error: toPawlError(error) }),
        )
        const { key: own } = job
        setLoaded((earlier) => ({ value: earlier.key === own ? earlier.value : undefined, ...outcome, key: own }))
      }
      work.isBusy = false
    }
    if (!work.isBusy) void drain()
  }, [key, version])
  return loaded.key === key ? loaded : {}
}

/** Explains a failed `import()`. Only a reload helps: an upgrade renames the scripts, and a browser never tries again. */
export function notLoaded(cause: unknown): never {
  throw new PawlError('unavailable', 'This part of the page did not load', {
    hint: 'Reload the page. Since it was opened, pawl was upgraded or could not be reached.',
    cause,
  })
}

/** Returns a counter that goes up every `ms`, while `isOn` and the page is visible. */
export function usePulse(isOn: boolean, ms: number): number {
  const [beats, setBeats] = useState(0)
  useEffect(() => {
    const timer = isOn ? setInterval(() => document.hidden || setBeats((count) => count + 1), ms) : undefined
    return () => clearInterval(timer)
  }, [isOn, ms])
  return beats
}

/** Whether the page has room for one column only. `styles/narrow.css` has the same width. */
export function useIsNarrow(): boolean {
  const [query] = useState(() => matchMedia('(width <= 900px)'))
  const [isNarrow, setNarrow] = useState(query.matches)
  useLayoutEffect(() => {
    const follow = (): void => setNarrow(query.matches)
    query.addEventListener('change', follow)
    return () => query.removeEventListener('change', follow)
  }, [])
  return isNarrow
}

export interface Place {
  workspace?: string | undefined
  tab?: string | undefined
  /** `WORKSPACE:STEP`, both numbers. */
  step?: string | undefined
  /** The file to choose when a list of changes opens. */
  file?: string | undefined
}

export function readPlace(): Place {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)))
}

/** Returns the current workspace, tab and step, and a function that navigates. They are kept in the URL's hash. */
export function usePlace(): [Place, (changes: Place) => void] {
  const [place, setPlace] = useState(readPlace)
  useEffect(() => {
    const follow = (): void => (/token=|ticket=/.test(location.hash) ? location.reload() : setPlace(readPlace()))
    addEventListener('hashchange', follow)
    return () => removeEventListener('hashchange', follow)
  }, [])
  const go = (changes: Place): void => {
    const next = { ...readPlace(), ...changes }
    const hash = `#${new URLSearchParams(Object.entries(next).filter((pair): pair is [string, string] => Boolean(pair[1])))}`
    // Moving between steps replaces the history entry, so that the back button skips them all at once.
    history[next.tab === readPlace().tab && !changes.workspace ? 'replaceState' : 'pushState'](null, '', hash)
    setPlace(next)
  }
  return [place, go]
}
