// Formats each {code, value, date1904} of the JSON list on standard input.
import { readFileSync } from "node:fs";
import { format, isDateFormat } from "numfmt";
import ssf from "ssf";

const answer = ({ code, value, date1904 }) => {
  // numfmt fails to carry in fractions: it gives 0.999999 as "1 1/1".
  if (code.includes("?/") && value !== 0) return ssf.format(code, value);
  // numfmt counts only from 1900. A length of time is the same in both systems.
  const shift = date1904 && isDateFormat(code) && !/^\[[hms]+\]/.test(code) ? 1462 : 0;
  // It also takes the decimal mark from a currency's country, where Excel keeps the reader's.
  return format(code.replace(/(\[\$[^\]-]+)-\w+\]/g, "$1]"), value + shift, { throws: false });
};

console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(answer)));
