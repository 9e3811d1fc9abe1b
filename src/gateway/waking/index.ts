// Gives homes to workers: on a request, or when their time has come. It also keeps the spares, and reaps ended jobs.
export { type AwakeHome, Waker, type WakerOptions } from './waker.ts'
