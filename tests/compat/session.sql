BEGIN TRANSACTION;
CREATE TABLE planrail_events (
            run_id TEXT NOT NULL,
            seq INTEGER NOT NULL,
            type TEXT NOT NULL,
            data TEXT NOT NULL,
            PRIMARY KEY (run_id, seq)
        );
INSERT INTO "planrail_events" VALUES('first',1,'run_started','{"time":1798902023.0278468,"task":"My locker is zq9921","now":"2027-01-02T15:00:22+00:00","model":"scripted","strategy":"react@1","session":"s","key_scheme":2}');
INSERT INTO "planrail_events" VALUES('first',2,'model_replied','{"time":1798902023.0475454,"key":"react#0/model#0","reply":{"message":{"role":"assistant","calls":[{"name":"look_up","args":{"locker":"zq9921"},"id":"call_2_0"}]},"input_tokens":105,"output_tokens":1,"model":"scripted"},"input_hash":"d6538d1f805e1d64","request":{"number":1,"messages":["2b7f463d67d0a4a9","52f26a8773d928c8"],"tools":["19c7ac724098c95f","dd19e03c3ed0f97c"],"parts":{"2b7f463d67d0a4a9":{"role":"system","content":"Work out the user''s request with the tools, then answer. Make independent calls in the same turn. Take facts, such as ids, prices and addresses, from the user or a tool. What you are asked to design, choose or write is yours to decide. If a fact is missing and no tool can find it, ask the user. If something failed, say so plainly. Reply in the user''s language."},"52f26a8773d928c8":{"role":"user","content":"My locker is zq9921\n\n(Now: 2027-01-02 15:00, Saturday)"},"19c7ac724098c95f":{"name":"look_up","description":"Look up a locker.","parameters":{"type":"object","properties":{"locker":{"type":"string"}},"required":["locker"]},"effect":"read","returns":{"type":"string"}},"dd19e03c3ed0f97c":{"name":"release","description":"Give a locker up.","parameters":{"type":"object","properties":{"locker":{"type":"string"}},"required":["locker"]},"effect":"write","returns":{"type":"string"}}},"reply":"770a2b2eb2956a2f"}}');
INSERT INTO "planrail_events" VALUES('first',3,'tool_started','{"time":1798902023.0480835,"key":"react#0/tool:look_up#0","tool":"look_up","args":{"locker":"zq9921"},"effect":"read","call_id":"call_2_0","sources":[{"value":"zq9921","origin":"user","parameter":"locker","quote":"My locker is zq9921"}],"fingerprint":"8147465a8c58a16b","input_hash":"792cd80765650269"}');
INSERT INTO "planrail_events" VALUES('first',4,'tool_finished','{"time":1798902023.0533845,"key":"react#0/tool:look_up#0","tool":"look_up","args":{"locker":"zq9921"},"effect":"read","call_id":"call_2_0","value":"Its combination is wv5530.","fingerprint":"8147465a8c58a16b","input_hash":"792cd80765650269","seconds":0.0004}');
INSERT INTO "planrail_events" VALUES('first',5,'model_replied','{"time":1798902023.0548313,"key":"react#0/model#1","reply":{"message":{"role":"assistant","content":"Noted."},"input_tokens":111,"output_tokens":2,"model":"scripted"},"input_hash":"5f5e199e28682b93","request":{"number":2,"base":1,"messages":[[0,2],"770a2b2eb2956a2f","1114b19a1ebaef0c"],"tools":[[0,2]],"parts":{"1114b19a1ebaef0c":{"role":"tool","content":"Its combination is wv5530.","call_id":"call_2_0"}},"reply":"d883fd9f3a3b450f"}}');
INSERT INTO "planrail_events" VALUES('first',6,'run_ended','{"time":1798902023.0550542,"status":"completed","output":"Noted.","usage":{"model_calls":2,"tool_calls":1,"input_tokens":216,"output_tokens":3,"seconds":0.01}}');
INSERT INTO "planrail_events" VALUES('second',1,'run_started','{"time":1798902023.0576422,"task":"Hello there","now":"2027-01-02T15:00:23+00:00","model":"scripted","strategy":"react@1","session":"s","earlier":["first"],"key_scheme":2}');
INSERT INTO "planrail_events" VALUES('second',2,'model_replied','{"time":1798902023.058837,"key":"react#0/model#0","reply":{"message":{"role":"assistant","content":"Hello."},"input_tokens":115,"output_tokens":2,"model":"scripted"},"input_hash":"0445bcf1070890d0","request":{"number":1,"messages":["2b7f463d67d0a4a9","f23d284be2f45b0f","2ac91d88287001e9","31b39e39ad249c89","d883fd9f3a3b450f","aa57a7595fea1623"],"tools":["19c7ac724098c95f","dd19e03c3ed0f97c"],"parts":{"2b7f463d67d0a4a9":{"role":"system","content":"Work out the user''s request with the tools, then answer. Make independent calls in the same turn. Take facts, such as ids, prices and addresses, from the user or a tool. What you are asked to design, choose or write is yours to decide. If a fact is missing and no tool can find it, ask the user. If something failed, say so plainly. Reply in the user''s language."},"f23d284be2f45b0f":{"role":"user","content":"My locker is zq9921"},"2ac91d88287001e9":{"role":"assistant","calls":[{"name":"look_up","args":{"locker":"zq9921"},"id":"b7eb245eb"}]},"31b39e39ad249c89":{"role":"tool","content":"Its combination is wv5530.","call_id":"b7eb245eb"},"d883fd9f3a3b450f":{"role":"assistant","content":"Noted."},"aa57a7595fea1623":{"role":"user","content":"Hello there\n\n(Now: 2027-01-02 15:00, Saturday)"},"19c7ac724098c95f":{"name":"look_up","description":"Look up a locker.","parameters":{"type":"object","properties":{"locker":{"type":"string"}},"required":["locker"]},"effect":"read","returns":{"type":"string"}},"dd19e03c3ed0f97c":{"name":"release","description":"Give a locker up.","parameters":{"type":"object","properties":{"locker":{"type":"string"}},"required":["locker"]},"effect":"write","returns":{"type":"string"}}},"reply":"953b61601044112c"}}');
INSERT INTO "planrail_events" VALUES('second',3,'run_ended','{"time":1798902023.0590343,"status":"completed","output":"Hello.","usage":{"model_calls":1,"input_tokens":115,"output_tokens":2}}');
INSERT INTO "planrail_events" VALUES('third',1,'run_started','{"time":1798902023.059363,"task":"Give up L-208","now":"2027-01-02T15:00:23+00:00","model":"scripted","strategy":"two_opinions","session":"s","earlier":["first","second"],"key_scheme":2}');
INSERT INTO "planrail_events" VALUES('third',2,'model_replied','{"time":1798902023.060304,"key":"model:4a4b840545#0","reply":{"message":{"role":"assistant","content":"Yes."},"input_tokens":28,"output_tokens":2,"model":"scripted"},"purpose":"step","input_hash":"1f52664f39af1737","request":{"number":1,"messages":["1926f593807937ab","f23d284be2f45b0f","2ac91d88287001e9","31b39e39ad249c89","d883fd9f3a3b450f","71011fe05641e464","953b61601044112c","13588f470a9a3694"],"parts":{"1926f593807937ab":{"role":"system","content":"Today is 2027-01-02, Saturday."},"71011fe05641e464":{"role":"user","content":"Hello there"},"953b61601044112c":{"role":"assistant","content":"Hello."},"13588f470a9a3694":{"role":"user","content":"Is it empty?"}},"borrowed":{"f23d284be2f45b0f":"second","2ac91d88287001e9":"second","31b39e39ad249c89":"second","d883fd9f3a3b450f":"second"},"reply":"9da91aa996128a49"}}');
INSERT INTO "planrail_events" VALUES('third',3,'model_replied','{"time":1798902023.060611,"key":"model:ab86608af0#0","reply":{"message":{"role":"assistant","content":"Yes."},"input_tokens":28,"output_tokens":2,"model":"scripted"},"purpose":"step","input_hash":"4daaf9d7d8d29c00","request":{"number":2,"base":1,"messages":[[0,7],"0f32e9a76a7f89ad"],"parts":{"0f32e9a76a7f89ad":{"role":"user","content":"Is it paid?"}},"reply":"9da91aa996128a49"}}');
INSERT INTO "planrail_events" VALUES('third',4,'question_asked','{"time":1798902023.0615382,"key":"tool:release#0/approve#0","question":{"id":"qdecfdf7","kind":"approve","text":"Run release(locker=\"L-208\")?","data":{"tool":"release","args":{"locker":"L-208"},"repeat":false,"sources":[{"value":"L-208","origin":"user","parameter":"locker","key":"","quote":"Give up L-208","span":null,"identifies":false,"also":[]}],"parameters":{"type":"object","properties":{"locker":{"type":"string"}},"required":["locker"]}}}}');
INSERT INTO "planrail_events" VALUES('third',5,'run_ended','{"time":1798902023.063338,"status":"waiting","questions":[{"id":"qdecfdf7","kind":"approve","text":"Run release(locker=\"L-208\")?","data":{"tool":"release","args":{"locker":"L-208"},"repeat":false,"sources":[{"value":"L-208","origin":"user","parameter":"locker","key":"","quote":"Give up L-208","span":null,"identifies":false,"also":[]}],"parameters":{"type":"object","properties":{"locker":{"type":"string"}},"required":["locker"]}}}],"usage":{"model_calls":2,"input_tokens":56,"output_tokens":4,"seconds":0.003}}');
CREATE TABLE planrail_excerpts (
            run_id TEXT NOT NULL,
            seq INTEGER NOT NULL,
            data TEXT NOT NULL,
            PRIMARY KEY (run_id, seq)
        );
CREATE TABLE planrail_format (version INTEGER NOT NULL);
INSERT INTO "planrail_format" VALUES(1);
INSERT INTO "planrail_format" VALUES(2);
CREATE TABLE planrail_pieces (
            run_id TEXT NOT NULL,
            name TEXT NOT NULL,
            start INTEGER NOT NULL,
            data TEXT NOT NULL,
            PRIMARY KEY (run_id, name, start)
        );
CREATE TABLE planrail_runs (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            status TEXT NOT NULL,
            task TEXT NOT NULL,
            agent TEXT,
            model TEXT NOT NULL,
            session TEXT,
            created DOUBLE PRECISION NOT NULL,
            updated DOUBLE PRECISION NOT NULL,
            usage TEXT NOT NULL DEFAULT '{}',
            last_seq INTEGER NOT NULL DEFAULT 0,
            epoch INTEGER NOT NULL DEFAULT 0,
            owner TEXT,
            lease DOUBLE PRECISION NOT NULL DEFAULT 0,
            cancelling INTEGER NOT NULL DEFAULT 0
        , unindexed INTEGER DEFAULT 1, family TEXT);
INSERT INTO "planrail_runs" VALUES(1,'first','completed','My locker is zq9921',NULL,'scripted','s',1.79890202302784681315e+09,1.79890202305683588983e+09,'{"model_calls":2,"tool_calls":1,"input_tokens":216,"output_tokens":3,"seconds":0.01}',6,1,NULL,1.79890205304300522808e+09,0,1,'session:s');
INSERT INTO "planrail_runs" VALUES(2,'second','completed','Hello there',NULL,'scripted','s',1.79890202305764222148e+09,1.79890202305905938149e+09,'{"model_calls":1,"input_tokens":115,"output_tokens":2}',3,1,NULL,1.79890205305700635906e+09,0,1,'session:s');
INSERT INTO "planrail_runs" VALUES(3,'third','waiting','Give up L-208',NULL,'scripted','s',1.7989020230593628884e+09,1.79890202306338286403e+09,'{"model_calls":2,"input_tokens":56,"output_tokens":4,"seconds":0.003}',5,1,NULL,1.7989020530590178967e+09,0,1,'session:s');
PRAGMA writable_schema=ON;
INSERT INTO sqlite_master(type,name,tbl_name,rootpage,sql)VALUES('table','planrail_words','planrail_words',0,'CREATE VIRTUAL TABLE planrail_words USING fts5 (words, tokenize=ascii, detail=none, columnsize=0)');
CREATE TABLE 'planrail_words_config'(k PRIMARY KEY, v) WITHOUT ROWID;
INSERT INTO "planrail_words_config" VALUES('version',4);
CREATE TABLE 'planrail_words_content'(id INTEGER PRIMARY KEY, c0);
CREATE TABLE 'planrail_words_data'(id INTEGER PRIMARY KEY, block BLOB);
INSERT INTO "planrail_words_data" VALUES(1,X'');
INSERT INTO "planrail_words_data" VALUES(10,X'00000000000000');
CREATE TABLE 'planrail_words_idx'(segid, term, pgno, PRIMARY KEY(segid, term)) WITHOUT ROWID;
CREATE INDEX planrail_runs_by_status ON planrail_runs (status, number);
CREATE INDEX planrail_runs_by_session ON planrail_runs (session, number) WHERE session IS NOT NULL;
CREATE INDEX planrail_runs_by_owner ON planrail_runs (owner) WHERE owner IS NOT NULL;
CREATE INDEX planrail_runs_unindexed ON planrail_runs (number) WHERE unindexed IS NOT NULL;
CREATE INDEX planrail_runs_by_family ON planrail_runs (family, number);
PRAGMA writable_schema=OFF;
COMMIT;
