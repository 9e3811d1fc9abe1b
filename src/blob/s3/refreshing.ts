import type { AwsSettings } from '../../protocol/aws.ts'

/** Keys are replaced this long before they expire, as in the AWS CLI, or halfway there if they last for less. */
const EARLY_MS = 15 * 60_000

type Load = (signal: AbortSignal) => Promise<AwsSettings>

/** Loads the settings on first use, and again before their keys expire. Concurrent requests share one load. */
export class RefreshingSettings {
  private readonly load: Load
  private current: AwsSettings | undefined
  private loading: { settings: Promise<AwsSettings>; signal: AbortSignal } | undefined
  private refreshAt = 0

  constructor(load: Load) {
    this.load = load
  }

  async get(signal: AbortSignal): Promise<AwsSettings> {
    if (this.current && Date.now() < this.refreshAt) return this.current
    this.loading ??= {
      signal,
      settings: this.refresh(signal).finally(() => {
        this.loading = undefined
      }),
    }
    const { settings, signal: starter } = this.loading
    // A load ends when the caller that started it leaves. Another caller who was waiting for it then starts its own.
    return settings.catch((error) => (starter.aborted && !signal.aborted ? this.get(signal) : Promise.reject(error)))
  }

  /** Forgets settings whose keys the server has refused. */
  discard(settings: AwsSettings): void {
    if (this.current === settings) this.current = undefined
  }

  private async refresh(signal: AbortSignal): Promise<AwsSettings> {
    const fresh = await this.load(signal).catch((error) => {
      // The old keys serve for as long as they are valid.
      if (this.current && Date.now() < (this.current.expiresAt ?? 0)) return this.current
      throw error
    })
    const { expiresAt = Number.POSITIVE_INFINITY } = fresh
    this.refreshAt = expiresAt - Math.min(EARLY_MS, (expiresAt - Date.now()) / 2)
    this.current = fresh
    return fresh
  }
}
