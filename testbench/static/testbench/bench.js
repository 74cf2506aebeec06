// The Test Bench's entry point. Each module adds its behaviour as it is imported.

import "./apps.js";
import "./drafts.js";
import "./fields.js";
import "./panes.js";
import "./playground.js";
import "./runs.js";
import "./suggestions.js";
import "./tabs.js";
import "./terminal.js";
import { start } from "./page.js";

start();
