// Drives the loopback E2B server with the official client, and fails on any
// answer that the client does not take as it would the real service's.
// Run by TestOfficialClient in internal/providers/e2b/e2btest, which sets the URLs.
import assert from 'node:assert/strict'
import { test } from 'node:test'

for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL', 'E2B_VOLUME_API_URL']) {
  assert.match(process.env[name] ?? '', /^http:\/\/127\.0\.0\.1:\d+$/, `${name} must be on loopback`)
}
assert.equal(process.env.E2B_DOMAIN, 'localhost')

const e2b = await import('e2b')
const { Sandbox } = e2b
const minute = 60_000

async function listed(query, limit) {
  const pages = []
  for (const paginator = Sandbox.list({ query, limit }); paginator.hasNext; ) {
    pages.push((await paginator.nextItems()).map((info) => info.sandboxId))
  }
  return pages
}

async function minutesLeft(sandbox) {
  return Math.round(((await sandbox.getInfo()).endAt - Date.now()) / minute)
}

test('a sandbox is created, paused, resumed and killed', async () => {
  const lifecycle = { onTimeout: 'pause', autoResume: false }
  const sandbox = await Sandbox.create('base', { metadata: { owner: 'ada' }, timeoutMs: 30 * minute, lifecycle })
  const id = sandbox.sandboxId
  const info = await sandbox.getInfo()
  assert.deepEqual([info.state, info.metadata, info.lifecycle], ['running', { owner: 'ada' }, lifecycle])
  await sandbox.files.write('/workspace/kept.txt', 'kept')

  await Sandbox.connect(id, { timeoutMs: 10 * minute })
  assert.equal(await minutesLeft(sandbox), 30, 'a connect does not shorten')
  await sandbox.setTimeout(10 * minute)
  assert.equal(await minutesLeft(sandbox), 10, 'a timeout does')

  assert.deepEqual([await sandbox.pause(), await sandbox.pause()], [true, false])
  assert.equal(await sandbox.isRunning(), false)
  await assert.rejects(sandbox.files.read('/workspace/kept.txt'), e2b.TimeoutError)
  await assert.rejects(sandbox.setTimeout(minute), e2b.SandboxNotFoundError)
  assert.deepEqual(await listed({ state: ['paused'] }), [[id]])

  const again = await Sandbox.connect(id)
  assert.equal(await again.files.read('/workspace/kept.txt'), 'kept')
  assert.deepEqual([await again.kill(), await again.kill()], [true, false])
  await assert.rejects(Sandbox.getInfo(id), e2b.SandboxNotFoundError)
})

test('lists page, newest first, and filter by labels that need escaping', async () => {
  const metadata = { 'a key': 'a+b &=%20 报告' }
  const ids = []
  for (let i = 0; i < 5; i++) ids.unshift((await Sandbox.create('base', { metadata })).sandboxId)
  await Sandbox.create('base', { metadata: { 'a key': 'a b &=  报告' } })
  assert.deepEqual(await listed({ metadata }, 2), [ids.slice(0, 2), ids.slice(2, 4), ids.slice(4)])
})

test('a wrong key, template or token is refused', async () => {
  await assert.rejects(Sandbox.create('base', { apiKey: 'e2b_' + '0'.repeat(40) }), e2b.AuthenticationError)
  await assert.rejects(Sandbox.create('nothing'), /not found/)
  const { sandboxId } = await Sandbox.create('base')
  const stranger = new Sandbox({ sandboxId, envdVersion: '0.6.13', envdAccessToken: 'wrong' })
  await assert.rejects(stranger.files.read('/etc/passwd'), e2b.AuthenticationError)
})

test('files are written, read, listed, moved and removed', async () => {
  const { files, commands } = await Sandbox.create('base')
  const name = 'sp ace+é日本.txt'
  const path = `/workspace/new/${name}`
  assert.equal((await files.write(path, 'hello world\n')).path, path)
  assert.equal(await files.read(path), 'hello world\n')
  assert.equal(await files.read(path, { gzip: true }), 'hello world\n')
  const bytes = Uint8Array.from({ length: 70_000 }, (_, i) => i)
  await files.write('/workspace/raw.bin', bytes.buffer, { useOctetStream: true })
  assert.deepEqual(await files.read('/workspace/raw.bin', { format: 'bytes' }), bytes)

  const info = await files.getInfo(path)
  assert.deepEqual([info.name, info.type, info.size, info.mode], [name, e2b.FileType.FILE, 12, 0o644])
  assert.ok(Math.abs(info.modifiedTime - Date.now()) < 10 * minute)
  await commands.run('ln -s new /workspace/link')
  const link = await files.getInfo('/workspace/link')
  assert.deepEqual([link.type, link.symlinkTarget], [e2b.FileType.DIR, '/workspace/new'])

  assert.deepEqual([await files.makeDir('/workspace/a/b'), await files.makeDir('/workspace/a/b')], [true, false])
  assert.deepEqual(await files.list('/workspace/a/b'), [])
  await files.rename('/workspace/raw.bin', '/workspace/a/moved.bin')
  assert.deepEqual((await files.list('/workspace/a')).map((entry) => entry.name), ['b', 'moved.bin'])
  await files.remove('/workspace/a')
  assert.equal(await files.exists('/workspace/a'), false)
  await assert.rejects(files.read('/workspace/a'), e2b.FileNotFoundError)
  await assert.rejects(files.list('/workspace/a'), e2b.FileNotFoundError)
  await assert.rejects(files.list(path), e2b.InvalidArgumentError)
})

test('commands print, fail, take input, time out and are killed', async () => {
  const { commands } = await Sandbox.create('base')
  assert.equal((await commands.run('echo $GREETING; pwd', { envs: { GREETING: 'hi' }, cwd: '/tmp' })).stdout, 'hi\n/tmp\n')
  await assert.rejects(commands.run('echo err >&2; exit 3'), { name: 'CommandExitError', exitCode: 3, stderr: 'err\n' })
  await assert.rejects(commands.run('true', { cwd: '/nowhere' }), e2b.InvalidArgumentError)
  await assert.rejects(commands.run('true', { user: 'nobody-here' }), e2b.AuthenticationError)
  await assert.rejects(commands.run('sleep 60', { timeoutMs: 500 }), e2b.TimeoutError)

  const cat = await commands.run('cat', { background: true, stdin: true })
  await commands.sendStdin(cat.pid, 'typed')
  await commands.closeStdin(cat.pid)
  assert.equal((await cat.wait()).stdout, 'typed')

  const sleeper = await commands.run('sleep 60', { background: true })
  assert.equal(await sleeper.kill(), true)
  await assert.rejects(sleeper.wait(), { exitCode: -1 })
  assert.equal(await sleeper.kill(), false)
})
