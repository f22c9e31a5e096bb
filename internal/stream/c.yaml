name: orders
tables: {dead_letters: .dlq}
fields: {id: long}
route: {by: {meta: headers.kind}, others: '.{route}'}