// A 3x3 average of int8 values, a tap each clock, with halves rounded away from zero.
module average (
    input clock,
    input first,  // this tap starts a window
    input signed [7:0] tap,
    output signed [7:0] mean
);
`ifdef FAULT
  reg signed [10:0] sum;  // holds eight taps, but not nine
`else
  reg signed [11:0] sum;
`endif

  always @(posedge clock) sum <= (first ? 12'sd0 : sum) + tap;
  assign mean = (sum > 0 ? sum + 4 : sum - 4) / 9;
endmodule
