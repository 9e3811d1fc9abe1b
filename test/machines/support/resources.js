// Limits on a workspace, as control groups of version 2 enforce them.
import { expect, test } from 'vitest'

const KILLED = 137
const HOLD_200_MIB = 'dd if=/dev/zero of=/dev/null bs=200M count=1'

export function resourceTests(current) {
  test('memory and CPU are limited together, also for a detached process, until the limits are lifted', async () => {
    const { project } = current
    const { workspace } = project
    await project.inside(`setsid sh -c 'exec sleep 86400' < /dev/null > /dev/null 2>&1 &`)
    const { resources, notices } = await workspace.resize({ cpus: 0.25, memory: '64MiB' })
    expect(resources, JSON.stringify(notices)).toMatchObject({ enforced: true })
    const group = `/sys/fs/cgroup$(cut -d: -f3 /proc/$(pgrep -xf 'sleep 86400')/cgroup)`
    const count = async (file, name) => Number(await project.host(`awk '/^${name} / { print $2 }' ${group}/${file}`))
    expect(await project.host(`cat ${group}/cpu.max ${group}/memory.max`)).toBe(`25000 100000\n${2 ** 26}\n`)

    expect((await project.attempt(HOLD_200_MIB)).exitCode).toBe(KILLED)
    expect(await count('memory.events', 'oom_kill')).toBeGreaterThan(0)

    const throttled = await count('cpu.stat', 'nr_throttled')
    const busy = await project.attempt('while :; do :; done', { background: true })
    await expect.poll(() => count('cpu.stat', 'nr_throttled')).toBeGreaterThan(throttled + 20)
    await busy.kill()

    await workspace.resize({ cpus: null, memory: null })
    await project.inside(HOLD_200_MIB)
    await project.host(`pkill -xf 'sleep 86400'`)
  })

  test("systemd's limit on a user's processes holds in a workspace, which goes on working", async () => {
    const { project } = current
    const slice = '/sys/fs/cgroup/user.slice/user-1000.slice'
    const limit = (value) => project.guest.asRoot(`systemctl set-property --runtime user-1000.slice TasksMax=${value}`)
    const fill = `trap 'kill $all' EXIT; for i in $(seq 100); do sleep 600 & all="$all $!"; done`
    await project.inside(':')
    await limit(`$(($(cat ${slice}/pids.current) + 20))`)
    const step = await project.attempt(fill).finally(() => limit('infinity'))
    expect(step.stderr).toContain('Cannot fork')
    expect(await project.inside('echo alive')).toBe('alive\n')
  })
}
