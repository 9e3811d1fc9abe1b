// Turns the daemon's events into counters. The views reload when a counter changes.
import { useEffect, useState } from 'preact/hooks'
import { PawlError } from '../model/errors.ts'
import { listen } from './api.ts'

/** Events are batched for this long, so that a burst of steps is drawn only a few times a second. */
const GATHER_MS = 200
/** After this many failed tries in a row, a second apart, the page stops promising to reconnect. It still tries. */
const MOST_TRIES = 4

export interface Counters {
  /** Changes with every event, in any workspace. */
  any: number
  /** Counts the times that everything had to be reloaded, such as after a reconnection. */
  all: number
  byWorkspace: Record<number, number>
  /** `lost` becomes `ended` if the server stays away. `refused` means that the token has ended. */
  connection: 'live' | 'lost' | 'ended' | 'refused'
}

/** Returns the counters, and a function that makes every view reload. */
export function useEventCounters(attend: boolean): [Counters, () => void] {
  const [counters, setCounters] = useState<Counters>({ any: 0, all: 0, byWorkspace: {}, connection: 'live' })
  const refresh = (): void => setCounters((now) => ({ ...now, any: now.any + 1, all: now.all + 1 }))
  useEffect(() => {
    const [leaving, touched] = [new AbortController(), new Set<number>()]
    let timer: ReturnType<typeof setTimeout> | undefined
    let failures = 0
    const flush = (): void => {
      const ids = [...touched]
      timer = undefined
      touched.clear()
      setCounters((now) => ({
        ...now,
        any: now.any + 1,
        byWorkspace: { ...now.byWorkspace, ...Object.fromEntries(ids.map((id) => [id, now.any + 1])) },
      }))
    }
    void listen(
      attend,
      (news) => {
        if (news.type === 'offline') {
          const isRefused = news.error instanceof PawlError && news.error.code === 'unauthorized'
          const connection = isRefused ? 'refused' : ++failures > MOST_TRIES ? 'ended' : 'lost'
          return setCounters((now) => (now.connection === connection ? now : { ...now, connection }))
        }
        if (news.type === 'ready') {
          failures = 0
          setCounters((now) => ({ ...now, connection: 'live' }))
          return refresh()
        }
        if ('workspace' in news) touched.add(news.workspace.id)
        timer ??= setTimeout(flush, GATHER_MS)
      },
      leaving.signal,
    )
    // Edits on the host cause no event, so reload when the user comes back to the window.
    addEventListener('focus', refresh, { signal: leaving.signal })
    return () => {
      clearTimeout(timer)
      leaving.abort()
    }
  }, [attend])
  return [counters, refresh]
}
