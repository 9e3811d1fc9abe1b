// Loads something that holds the workspace's lock, without getting in the way of an agent that is at work.
import { useEffect, useRef, useState } from 'preact/hooks'
import { type Loaded, useLoad } from '../hooks.ts'

/** A load is followed by a rest of this many times its duration. */
const REST = 3

/**
 * Like `useLoad`, but each load starts at least `waitMs` after `version` changed. Further changes do not put it off, so
 * a workspace that changes all the time still gets its turn. A new `key` does not wait. A hidden tab loads nothing.
 */
export function usePacedLoad<T>(
  key: string,
  version: string,
  waitMs: number,
  load: () => Promise<T>,
): Loaded<T | undefined> {
  const [due, setDue] = useState<string>()
  const latest = useRef(version)
  const restsUntil = useRef(0)
  latest.current = version
  const isWanted = due !== version && !document.hidden
  useEffect(() => {
    const ms = Math.max(waitMs, restsUntil.current - performance.now())
    const timer = isWanted ? setTimeout(() => setDue(latest.current), ms) : undefined
    return () => clearTimeout(timer)
  }, [due, isWanted])
  return useLoad(key, due, async () => {
    if (due === undefined) return undefined
    const start = performance.now()
    try {
      return await load()
    } finally {
      restsUntil.current = performance.now() + REST * (performance.now() - start)
    }
  })
}
