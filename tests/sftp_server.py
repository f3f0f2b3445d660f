"""A real SFTP server on loopback. Its paths are those of the disk."""

import asyncio
import threading

import asyncssh

PASSWORD = "sftp-secret-of-the-tests"


class SftpServer:
    """`on_read(offset, size)` precedes each read, and gives the size to send, or None to hang."""

    def __init__(self):
        self.keys = [
            asyncssh.generate_private_key(k) for k in ("ssh-ed25519", "ecdsa-sha2-nistp256")
        ]
        self.allowed_keys, self.sign_ins, self.connections = [], [], set()
        self.on_read = lambda offset, size: size
        self.max_channels, self.bytes_sent = 10, 0
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()
        self.listener = self._wait(self._listen())
        self.account = {
            "host": "127.0.0.1",
            "port": str(self.listener.get_port()),
            "host_key": self.keys[0].get_fingerprint(),
            "user": "shop",
            "auth": "password",
            "password": PASSWORD,
        }

    def drop_connections(self):
        for connection in list(self.connections):
            self.loop.call_soon_threadsafe(connection.abort)

    def stop(self):
        self._wait(self._close())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    def _wait(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(30)

    async def _close(self):
        self.listener.close()
        self.drop_connections()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        await asyncio.sleep(0.01)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _listen(self):
        server = self

        class Door(asyncssh.SSHServer):
            channels = 0

            def connection_made(self, connection):
                self.connection = connection
                server.connections.add(connection)

            def connection_lost(self, error):
                server.connections.discard(self.connection)

            def password_auth_supported(self):
                return True

            def public_key_auth_supported(self):
                return True

            def validate_password(self, user, password):
                server.sign_ins.append(user)
                return password == PASSWORD

            def validate_public_key(self, user, key):
                server.sign_ins.append(user)
                return key.public_data in [each.public_data for each in server.allowed_keys]

            def session_requested(self):
                self.channels += 1
                if self.channels > server.max_channels:
                    return False
                return asyncssh.stream.SSHServerStreamSession(None, Files, 3)

        class Files(asyncssh.SFTPServer):
            async def read(self, file, offset, size):
                if (size := server.on_read(offset, size)) is None:
                    await asyncio.Event().wait()
                data = super().read(file, offset, size)
                server.bytes_sent += len(data)
                return data

        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Door,
            server_host_keys=self.keys,
            encoding=None,
            config=None,
            gss_host=None,
        )
