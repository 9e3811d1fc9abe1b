import type { AwsSettings } from '../../protocol/aws.ts'

/** Keys are replaced this long before they expire, as in the AWS CLI, or halfway there if they last for less. */
const EARLY_MS = 15 * 60_000

/** Loads the settings on first use, and again before their keys expire. Concurrent requests share one load. */
export class RefreshingSettings {
  private readonly load: () => Promise<AwsSettings>
  private current: AwsSettings | undefined
  private loading: Promise<AwsSettings> | undefined
  private refreshAt = 0

  constructor(load: () => Promise<AwsSettings>) {
    this.load = load
  }

  async get(): Promise<AwsSettings> {
    if (this.current && Date.now() < this.refreshAt) return this.current
    this.loading ??= this.refresh().finally(() => {
      this.loading = undefined
    })
    return this.loading
  }

  /** Forgets settings whose keys the server calls expired. */
  discard(settings: AwsSettings): void {
    if (this.current === settings) this.current = undefined
  }

  private async refresh(): Promise<AwsSettings> {
    const fresh = await this.load().catch((error) => {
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
