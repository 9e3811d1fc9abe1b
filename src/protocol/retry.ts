import { setTimeout } from 'node:timers/promises'

const FIRST_DELAY_MS = 200

/**
 * Runs `attempt`, and retries with exponential backoff after an error or an answer that `isPassing` calls transient.
 * The last try's answer or error goes to the caller.
 */
export async function retrying<T>(
  { tries, signal }: { tries: number; signal?: AbortSignal | undefined },
  attempt: () => Promise<T>,
  isPassing: (answer: T) => boolean,
): Promise<T> {
  for (let tried = 1; ; tried++) {
    try {
      const answer = await attempt()
      if (tried === tries || !isPassing(answer)) return answer
    } catch (error) {
      if (tried === tries || signal?.aborted) throw error
    }
    await setTimeout(FIRST_DELAY_MS * 2 ** (tried - 1) * (0.5 + Math.random()), undefined, { signal })
  }
}
