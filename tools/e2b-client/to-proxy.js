// Loaded with --import, this sends every TLS connection to the test's own proxy, and looks no name up.
import dns from "node:dns";
import tls from "node:tls";

const connect = tls.connect;
tls.connect = (options, ...rest) =>
  connect({ ...options, servername: options.servername ?? options.host, host: "127.0.0.1", port: Number(process.env.PROXY_PORT) }, ...rest);
dns.lookup = (name, ...rest) => rest.at(-1)(new Error(`${name} must not be looked up`));
