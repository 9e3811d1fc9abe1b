// Holds a client's requests to the table of endpoints. It imports only types from there, so that clients load no zod.
//
// A request is named by its method and path, such as `POST /questions/${id}/answer`. Write the path as a literal or a
// template, because the compiler finds the endpoint by its segments.
import type { z } from 'zod'
import type { Endpoints, SchemaOf } from './endpoints/all.ts'

type Segments<Path> = Path extends `${infer First}/${infer Rest}`
  ? [First, ...Segments<Rest>]
  : Path extends ''
    ? []
    : [Path]

type Pattern<Parts> = { [Index in keyof Parts]: Parts[Index] extends `:${string}` ? string : Parts[Index] }

/** The key of the endpoint that a request goes to, or `never`. */
type KeyOf<At> = At extends unknown
  ? { [Key in keyof Endpoints]: Segments<At> extends Pattern<Segments<Key>> ? Key : never }[keyof Endpoints]
  : never

type KindOf<Of> = Of extends { takesBytes: true }
  ? 'upload'
  : Of extends { raw: infer Raw }
    ? Raw | (Of extends { raw: 'bytes'; output: unknown } ? 'json' : never)
    : 'json'

type Kind = KindOf<Endpoints[keyof Endpoints]>

/** `Path`, if `Prefix` and it name an endpoint of the wanted kind. Otherwise a sentence, for the compiler's error. */
export type Known<Prefix extends string, Path extends string, Wanted extends Kind> = Path extends unknown
  ? [Wanted & KindOf<Endpoints[KeyOf<`${Prefix}${Path}`>]>] extends [never]
    ? 'no endpoint of this kind has that method and path'
    : Path
  : never

/** A query is text on the wire. A client may also give what the server reads from that text, such as a number. */
type InQuery<Schema> = {
  [Name in keyof z.input<Schema>]: z.input<Schema>[Name] | z.output<Schema>[Name & keyof z.output<Schema>]
}

type InputAt<Key extends keyof Endpoints> = Endpoints[Key] extends { input: infer Schema }
  ? Key extends `GET ${string}`
    ? InQuery<Schema>
    : Endpoints[Key] extends { takesBytes: true }
      ? InQuery<Schema>
      : z.input<Schema>
  : Record<never, never>

export type Input<At extends string> = InputAt<KeyOf<At>>

export type Output<At extends string> = z.output<SchemaOf<Endpoints[KeyOf<At>], 'output', z.ZodUnknown>>

type FieldsOf<Union> = Union extends unknown ? keyof Union : never

/**
 * `Given`, if it is the endpoint's input and has no other field. The compiler itself looks for unknown fields only in
 * an object literal, and so would miss a renamed option that comes in a variable or a spread.
 */
export type Exactly<At extends string, Given> = Given &
  Input<At> & { [Unknown in Exclude<FieldsOf<Given>, keyof Input<At>>]: never }

/** What follows the path in a call. The input can be left out if none of its fields is required. */
export type Arguments<At extends string, Given> =
  Record<never, never> extends Input<At>
    ? [input?: Exactly<At, Given>, signal?: AbortSignal]
    : [input: Exactly<At, Given>, signal?: AbortSignal]

/** A function that calls the endpoints whose names start with `Prefix`, and resolves to their JSON. */
export type JsonCall<Prefix extends string> = <Path extends string, Given = unknown>(
  path: Known<Prefix, Path, 'json'>,
  ...rest: Arguments<`${Prefix}${Path}`, Given>
) => Promise<Output<`${Prefix}${Path}`>>

/** Like `JsonCall`, for the endpoints that answer in another way. */
export type RawCall<Prefix extends string, Wanted extends Kind, Result> = <Path extends string, Given = unknown>(
  path: Known<Prefix, Path, Wanted>,
  ...rest: Arguments<`${Prefix}${Path}`, Given>
) => Promise<Result>

/** The prefix of one workspace's endpoints. */
export type InWorkspace<Method extends string> = `${Method} /workspaces/${number}/`

export interface WireRequest {
  method: string
  /** The path below `/v1`, with its query. */
  path: string
  /** Bytes and streams are sent as they are, and anything else as JSON. */
  body?: object | undefined
}

/** Puts `input` where the server looks for it: in the query for GET or beside `bytes`, and otherwise in the body. */
export function toWire(at: string, input?: unknown, bytes?: object): WireRequest {
  const [method = '', path = ''] = at.split(/ (.*)/s)
  if (method === 'GET' || bytes) return { method, path: path + query(input ?? {}), body: bytes }
  return { method, path, body: input ?? {} }
}

/** Builds a query string. Undefined values are left out, and null becomes an empty value. */
function query(values: object): string {
  const pairs = Object.entries(values).flatMap(([name, value]) =>
    value === undefined ? [] : [value].flat().map((each): [string, string] => [name, String(each ?? '')]),
  )
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : ''
}

/** What the gateway's bundle exports. `file` is the cluster file. Both reject with an `ErrorJson`. */
export interface GatewayProgram {
  /** Serves until `interrupted` aborts, and tells what `POST /serve` does. */
  serve(
    file: string,
    options: Input<'POST /serve'>,
    tell: (line: Output<'POST /serve'>) => void,
    interrupted: AbortSignal,
  ): Promise<void>
  createToken(file: string, input: Input<'POST /tokens'>): Promise<Output<'POST /tokens'>>
}
