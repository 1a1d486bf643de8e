// Prints report.md of a session that was not made through the E2B API, named by the first argument.
import { Sandbox } from "e2b-newest";

const sandbox = await Sandbox.create({ metadata: { "sandboard.session": process.argv[2] } });
console.log((await sandbox.commands.run("cat /home/user/report.md")).stdout);
