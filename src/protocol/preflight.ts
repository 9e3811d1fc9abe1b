// The JSON that tells a reviewer what an apply would run into.
export type {
  ClashInfo,
  CommitInfo,
  CommitList,
  ConflictInfo,
  GitReview,
  Preflight,
  RefMove,
  Resolution,
} from './schemas/preflight.ts'
