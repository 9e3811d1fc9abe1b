// Older versions of E2B's SDK accept only an API key that is `e2b_` and hexadecimal digits. Such a key is a pawl token,
// spelled in hexadecimal.
const PREFIX = 'e2b_'

export function toE2bKey(token: string): string {
  return token.startsWith(PREFIX) ? token : PREFIX + Buffer.from(token).toString('hex')
}

/** The token that an API key stands for. A token is also a key as it is. */
export function fromE2bKey(key: string): string {
  return /^e2b_([\da-f]{2})+$/.test(key) ? Buffer.from(key.slice(PREFIX.length), 'hex').toString() : key
}
