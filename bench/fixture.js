// The project that is measured: 20,000 tracked files, a TypeScript and a C program, and real dependencies.
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'

export const PROJECT_FILES = 20_000
const MODULES = 300
const C_FILES = 60

/** The same numbers on every run. */
function randomness(seed) {
  let state = seed
  return () => {
    state = (Math.imul(state, 1_103_515_245) + 12_345) >>> 0
    return state / 2 ** 32
  }
}

function put(root, path, text) {
  mkdirSync(dirname(join(root, path)), { recursive: true })
  writeFileSync(join(root, path), text)
}

/** Text files of 0.5 to 32 KiB, mostly small, 20 to a directory. */
export function writeFiller(root, files) {
  const random = randomness(files)
  const words = Array.from({ length: 4000 }, () => Math.floor(random() * 36 ** 6).toString(36))
  for (let n = 0; n < files; n++) {
    const count = Math.floor(75 * 64 ** random())
    const text = Array.from(
      { length: count },
      (_, at) => words[Math.floor(random() * words.length)] + (at % 10 === 9 ? '\n' : ' '),
    )
    put(root, `area${n % 25}/part${Math.floor(n / 25) % 40}/file${n}.txt`, text.join(''))
  }
}

export function writeProject(root, checkout) {
  for (let n = 0; n < MODULES; n++) {
    const body = Array.from(
      { length: 25 },
      (_, f) => `export interface Shape${f} { id: number; tags: string[]; next?: Shape${f} }
export function pick${f}<T extends Shape${f}>(all: T[]): Map<string, T[]> {
  return new Map(all.flatMap((one) => one.tags.map((tag) => [tag, all.filter(({ id }) => id > one.id + ${n})] as [string, T[]])))
}`,
    )
    put(root, `ts/group${n % 40}/module${n}.ts`, body.join('\n'))
  }
  put(
    root,
    'tsconfig.json',
    JSON.stringify({
      compilerOptions: { strict: true, target: 'ES2022', rootDir: 'ts', outDir: 'out/ts', types: [] },
      include: ['ts'],
    }),
  )

  const headers = ['stdio', 'stdlib', 'string', 'math'].map((name) => `#include <${name}.h>\n`).join('')
  for (let n = 0; n < C_FILES; n++) {
    const body = Array.from(
      { length: 12 },
      (_, f) => `double unit${n}_${f}(const char *s) {
  double sum = 0; for (size_t i = 0; i < strlen(s); i++) sum += sqrt(s[i] * ${f + 1}.0); printf("%f", sum); return sum;
}`,
    )
    put(root, `c/unit${n}.c`, headers + body.join('\n') + (n === 0 ? '\nint main(void) { return 0; }\n' : '\n'))
  }
  put(
    root,
    'Makefile',
    `out/app: $(patsubst c/%.c,out/%.o,$(wildcard c/*.c))
\tcc -o $@ $^ -lm
out/%.o: c/%.c
\t@mkdir -p out
\tcc -O2 -c -o $@ $<
`,
  )
  put(root, '.gitignore', 'node_modules/\nout/\n.env\n')
  for (const name of ['package.json', 'package-lock.json']) copyFileSync(join(checkout, name), join(root, name))
  writeFiller(join(root, 'text'), PROJECT_FILES - MODULES - C_FILES - 5)
}
