// The zod schemas that define the API's JSON. The type checker holds each route to its schema.
// Clients must not load zod, so they import only types, from api.ts and its neighbours. A field's `describe` is its
// documentation, both in the OpenAPI document and in the SDK's published types.
export * from './schemas/access.ts'
export * from './schemas/changes.ts'
export * from './schemas/comments.ts'
export * from './schemas/daemon.ts'
export * from './schemas/events.ts'
export * from './schemas/handoff.ts'
export * from './schemas/history.ts'
export * from './schemas/hunks.ts'
export * from './schemas/live.ts'
export * from './schemas/preflight.ts'
export * from './schemas/record.ts'
export * from './schemas/run.ts'
export * from './schemas/secrets.ts'
export * from './schemas/steps.ts'
export * from './schemas/tenants.ts'
export * from './schemas/workspaces.ts'
