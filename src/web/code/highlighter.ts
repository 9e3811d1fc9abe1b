// The web worker that highlights code. Some text takes a highlighter minutes, and the page must not wait for it.
import { type Source, tokenize } from './tokens.ts'

addEventListener('message', ({ data }: MessageEvent<Source[]>) => postMessage(data.map(tokenize)))
