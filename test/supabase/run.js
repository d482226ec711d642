// Runs a scenario in Node:  node run.js OPTIONS_AS_JSON RESULT_FILE
import { writeFileSync } from "node:fs";
import { argv } from "node:process";
import { createClient } from "@supabase/supabase-js";
import { run } from "./scenarios.js";

const [options, resultFile] = argv.slice(2);
writeFileSync(resultFile, JSON.stringify(await run(createClient, JSON.parse(options))));
