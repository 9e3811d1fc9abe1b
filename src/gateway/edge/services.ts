// What a gateway needs for the requests that name no workspace by its id: events, questions, E2B, previews and webhooks.
import { type Derive, deriveFrom, LINKS_KEY } from '../../api/index.ts'
import type { ClusterFile, ClusterKeys } from '../../cluster/index.ts'
import type { LiveStore } from '../../control/index.ts'
import { Attendance } from './attendance.ts'
import { EventFeeds } from './event-feeds.ts'
import { PreviewCertificates } from './preview-certificates.ts'

export interface EdgeServices {
  live: LiveStore
  derive: Derive
  eventFeeds: EventFeeds
  attendance: Attendance
  previewCertificates: PreviewCertificates
}

export function edgeServices(
  { previews }: ClusterFile,
  { live, keys }: { live: LiveStore; keys: ClusterKeys },
): EdgeServices {
  return {
    live,
    derive: deriveFrom(keys.derive(LINKS_KEY)),
    eventFeeds: new EventFeeds(live.events),
    attendance: new Attendance(live.questions),
    previewCertificates: new PreviewCertificates(previews, keys),
  }
}
