// Marks what libtenon exports.
#pragma once

#define TENON_API __attribute__((visibility("default")))
