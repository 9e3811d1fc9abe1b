// Secrets in a `skip:` directory are closed however many there are, and from the first step after they appear.
import { expect, test } from 'vitest'
import { Playground } from '../support/playground.ts'

const READ = 'grep -rs secret data || :'

test('a secret that appears deep in a large directory is closed at the next step', () => {
  const box = new Playground(`echo 'skip: [data]' > pawl.yaml; mkdir -p data/z/z/z; cd data; mkdir $(seq 5000)`)
  const read = 'cat data/z/z/z/.env 2> /dev/null || echo closed'
  // The overlay now remembers that the file is missing.
  box.inside(read)
  box.host('echo secret > data/z/z/z/.env')
  expect(box.inside(read)).toBe('closed\n')
  box.host('mkdir -p ../new/z/z; echo secret > ../new/z/z/a.key; mv data/z ../old; mv ../new data/z')
  expect(box.inside(READ.replace('data', 'data/z'))).toBe('')
  box.host('echo secret > data/z/z/z/.env')
  expect(box.inside(read)).toBe('closed\n')
})

test('thousands of secrets close their directory, which a rule opens, and the other files stay as they were', () => {
  const box = new Playground(`echo 'skip: [data]' > pawl.yaml; mkdir -p data/keys data/z/z
    for n in $(seq 6000); do echo secret > data/keys/$n.key; done; echo secret > data/z/z/.env; echo open > data/z/z/file`)
  expect(box.inside(`${READ}; cat data/z/z/file; cat data/keys/1.key 2> /dev/null || :`)).toBe('open\n')
  box.ok('rule', 'allow', 'data/keys')
  expect(box.inside('cat data/keys/1.key')).toBe('secret\n')
})
